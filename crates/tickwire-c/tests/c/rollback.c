// A game whose bodies live in an engine of its own, which hears of the world only through the rollback hooks.
#include "bodies.h"

static const tw_type types[] = {BODY_TYPES};
static const tw_protocol protocol = {.name = "rollback", TW_TYPES(types)};

#define SLOTS 8

typedef struct {
  uint64_t last_tick;
  bool has[SLOTS];
  Body bodies[SLOTS];
} Engine;

// The server's, and the client's.
static Engine engines[2];
static uint64_t rollbacks, changes_at_client;

static void step(tw_handle game, const tw_tick *tick) {
  Engine *engine = &engines[!tick->is_authority];
  size_t size = sizeof *engine;
  OK(tw_save_or_restore(game, engine, sizeof *engine, &size));
  EXPECT(size == sizeof *engine && (engine->last_tick == tick->number - 1 || engine->last_tick == 0));
  EXPECT(!(tick->is_rollback && tick->is_authority));
  engine->last_tick = tick->number;
  rollbacks += tick->is_rollback;

  tw_outside_changes changes;
  OK(tw_take_outside_changes(game, &changes));
  for (size_t index = 0; index < changes.gone_count; index++) engine->has[changes.gone[index]] = false;
  for (size_t index = 0; index < changes.changed_count; index++) {
    const tw_entity entity = changes.changed[index];
    EXPECT(entity < SLOTS);
    engine->has[entity] = true, engine->bodies[entity] = body_of(game, entity);
  }
  if (!tick->is_authority) changes_at_client += changes.changed_count;

  for (tw_entity entity = 1; entity < SLOTS; entity++) {
    tw_entity_info info;
    EXPECT(SOME(tw_get_entity_info(game, entity, &info)) == engine->has[entity]);
    if (!engine->has[entity]) continue;
    EXPECT(info.is_simulated == (tick->is_authority || info.is_predicted));
    Body *body = &engine->bodies[entity];
    EXPECT(body->at[0] == body_of(game, entity).at[0] && body->at[1] == body_of(game, entity).at[1]);
    if (!info.is_simulated) continue;
    body->at[0] += body->speed + input_of(game, entity);
    OK(tw_set(game, entity, TW_IN(Body, body)));
  }
}

static void an_engine_follows_the_world(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  const tw_handle client = join_cleanly(&rig, &protocol, (tw_options){0});
  const tw_entity player = spawn_player(&rig, 0, 0, 0);
  OK(tw_set_input(client, TW_IN(Controls, &(Controls){1})));
  run(&rig, 120);
  const uint64_t rollbacks_before = stats_of(client).rollbacks;
  rig.step = step;
  run(&rig, 60);

  changes_at_client = 0;
  run(&rig, 60);
  EXPECT(changes_at_client == 0);  // the step's own changes are no news

  const tw_entity crate = spawn_body(&rig, 0, 5, 0.5);
  OK(tw_set_link(rig.network, client, 40, 2, 0.1));
  for (int pushes = 1; pushes <= 5; pushes++) {
    push(rig.server, player, 0, 10);
    run(&rig, 30);
    EXPECT(engines[1].bodies[player].at[1] == 10 * pushes && engines[1].has[crate]);
  }
  OK(tw_despawn(rig.server, crate));
  run(&rig, 30);
  EXPECT(!engines[0].has[crate] && !engines[1].has[crate]);
  const tw_stats stats = stats_of(client);
  EXPECT(rollbacks >= 5 && stats.rollbacks - rollbacks_before == rollbacks && stats.replayed_ticks > rollbacks);
  finish(&rig);
}

static int retries;

// The block that follows each tick has a size and bytes of its own.
static void save_a_block_that_varies(tw_handle game, const tw_tick *tick) {
  if (tick->is_authority) return;
  const size_t wanted = 2 + tick->number % 50;
  uint8_t block[64];
  size_t size = tick->is_rollback ? 1 : wanted;
  memset(block, tick->is_rollback ? 0 : (uint8_t)tick->number, sizeof block);
  if (tick->is_rollback) {
    FAILS(TW_ERROR_TOO_LARGE, "has 1 bytes", tw_save_or_restore(game, block, 1, &size));
    EXPECT(size == wanted);
    retries++;
  }
  OK(tw_save_or_restore(game, block, sizeof block, &size));
  EXPECT(size == wanted && block[0] == (uint8_t)tick->number && block[size - 1] == block[0]);
  FAILS(TW_ERROR_NOT_ALLOWED, "one block", tw_save_or_restore(game, block, sizeof block, &size));
}

static void sizes_and_mistakes(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  const tw_handle client = join_cleanly(&rig, &protocol, (tw_options){0}), server = rig.server;
  const tw_entity player = spawn_player(&rig, 0, 0, 0);
  run(&rig, 120);
  rig.step = save_a_block_that_varies;
  run(&rig, 30);
  push(server, player, 0, 10);
  run(&rig, 30);
  EXPECT(retries == 1);

  tw_outside_changes changes;
  tw_tick tick;
  char block[4] = "abc";
  size_t size = sizeof block;
  FAILS(TW_ERROR_NOT_ALLOWED, "no tick", tw_take_outside_changes(client, &changes));
  FAILS(TW_ERROR_NOT_ALLOWED, "no tick", tw_save_or_restore(client, block, size, &size));
  FAILS(TW_ERROR_NOT_ALLOWED, "a server or a client", tw_take_outside_changes(rig.network, &changes));
  OK(tw_begin_tick(server, &tick));
  FAILS(TW_ERROR_ARGUMENT, "`changes` is null", tw_take_outside_changes(server, NULL));
  FAILS(TW_ERROR_ARGUMENT, "`block` is null", tw_save_or_restore(server, NULL, size, &size));
  FAILS(TW_ERROR_ARGUMENT, "`size` is null", tw_save_or_restore(server, block, size, NULL));
  FAILS(TW_ERROR_ARGUMENT, "`capacity` only 3", tw_save_or_restore(server, block, 3, &size));
  OK(tw_save_or_restore(server, block, size, &size));
  SAME(block, "abc");
  finish(&rig);
}

int main(void) {
  an_engine_follows_the_world();
  sizes_and_mistakes();
}
