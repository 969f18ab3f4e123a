// Predicting what is not a client's own: who does, inputs that fade, predicted resources and the replay budget.
#include "bodies.h"

typedef struct { uint32_t ticks; } Clock;

static const tw_field clock_fields[] = {TW_FIELD(Clock, ticks, TW_U32)};
static const tw_type types[] = {BODY_TYPES};
static const tw_protocol protocol = {.name = "predictors", TW_TYPES(types)};

static void who_predicts(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  rig.step = move_bodies;
  const tw_handle first = join_cleanly(&rig, &protocol, (tw_options){0});
  const tw_handle second = join_cleanly(&rig, &protocol, (tw_options){0});
  spawn_player(&rig, 0, 0, 0), spawn_player(&rig, 1, 0, 100);
  const tw_entity ball = spawn_body(&rig, 0, 0, 1);
  const struct { tw_predictors rule; bool does[2]; } cases[] = {
      {{.all = true}, {true, true}},
      {{.clients = &rig.ids[1], .client_count = 1}, {false, true}},
      {{0}, {false, false}},
  };
  for (size_t index = 0; index < TW_COUNT(cases); index++) {
    OK(tw_set_predictors(rig.server, ball, &cases[index].rule));
    run(&rig, 120);
    EACH_FRAME(&rig, 60) for (int side = 0; side < 2; side++) {
      const tw_handle client = side ? second : first;
      const bool does = cases[index].does[side];
      EXPECT(info_of(client, ball).is_predicted == does && stats_of(client).others_predicted == does);
      EXPECT((body_of(view_of(client), ball).at[0] > body_of(rig.server, ball).at[0]) == does);
      EXPECT(!info_of(client, ball).is_simulated);  // no tick is running
    }
  }

  const tw_entity crate = spawn_body(&rig, 0, 8, 0);
  OK(tw_set_predictors(rig.server, crate, &(tw_predictors){.within = 10, .margin = 6}));
  const struct { float by; bool is_predicted; } moves[] = {{0, true}, {7, true}, {2, false}, {-5, false}, {-3, true}};
  for (size_t index = 0; index < TW_COUNT(moves); index++) {
    push(rig.server, crate, 0, moves[index].by);
    run(&rig, 30);
    EACH_FRAME(&rig, 30) {
      EXPECT(info_of(first, crate).is_predicted == moves[index].is_predicted && !info_of(second, crate).is_predicted);
    }
  }

  const tw_entity nearer = spawn_body(&rig, 0, 1, 0);
  OK(tw_set_predictors(rig.server, nearer, &(tw_predictors){.within = 10, .at_most = 1}));
  OK(tw_set_predictors(rig.server, crate, &(tw_predictors){.within = 10, .at_most = 1}));
  run(&rig, 30);
  EACH_FRAME(&rig, 30) EXPECT(info_of(first, nearer).is_predicted && !info_of(first, crate).is_predicted);

  const tw_handle server = rig.server;
  FAILS(TW_ERROR_ARGUMENT, "`predictors` is null", tw_set_predictors(server, ball, NULL));
  FAILS(TW_ERROR_ARGUMENT, "only one", tw_set_predictors(server, ball, &(tw_predictors){.all = true, .within = 1}));
  FAILS(TW_ERROR_ARGUMENT, "`within` is -1", tw_set_predictors(server, ball, &(tw_predictors){.within = -1}));
  FAILS(TW_ERROR_ARGUMENT, "`margin` is NaN", tw_set_predictors(server, ball, &(tw_predictors){.margin = NAN}));
  FAILS(TW_ERROR_ARGUMENT, "goes with", tw_set_predictors(server, ball, &(tw_predictors){.all = true, .margin = 1}));
  FAILS(TW_ERROR_ARGUMENT, "`clients` is null", tw_set_predictors(server, ball, &(tw_predictors){.client_count = 1}));
  FAILS(TW_ERROR_ARGUMENT, "reserved", tw_set_predictors(server, ball, &(tw_predictors){.reserved = {1}}));
  FAILS(TW_ERROR_ENTITY, "not in the world", tw_set_predictors(server, 999, &(tw_predictors){0}));
  FAILS(TW_ERROR_NOT_ALLOWED, "a server", tw_set_predictors(first, ball, &(tw_predictors){0}));
  finish(&rig);
}

static tw_handle watcher;
static tw_entity watched;
static float guess;

static void note_the_guess(tw_handle game, const tw_tick *tick) {
  if (game == watcher && !tick->is_replay) guess = input_of(game, watched);
  move_bodies(game, tick);
}

static void a_guessed_input(tw_table_flags flags) {
  const tw_field fields[] = {TW_FIELD(Controls, run, TW_F32, .flags = flags)};
  const tw_type tables[] = {TW_TYPE(Controls, fields, TW_INPUT), TW_TYPE(Body, body_fields, TW_COMPONENT)};
  const tw_protocol game = {.name = "fade", TW_TYPES(tables)};
  Rig rig = serve(&game, (tw_options){0});
  const tw_handle runner = join_cleanly(&rig, &game, (tw_options){0});
  watcher = join_cleanly(&rig, &game, (tw_options){0});
  watched = spawn_player(&rig, 0, 0, 0);
  rig.step = note_the_guess;
  OK(tw_set_predictors(rig.server, watched, &(tw_predictors){.all = true}));
  OK(tw_set_input(runner, TW_IN(Controls, &(Controls){1})));
  run(&rig, 120);
  EACH_FRAME(&rig, 60) EXPECT(flags ? guess > 0 && guess < 0.9 : guess == 1);
  finish(&rig);
}

static void count_ticks(tw_handle game, const tw_tick *tick) {
  Clock clock;
  (void)tick;
  if (!SOME(tw_get(game, TW_NO_ENTITY, TW_OUT(Clock, &clock)))) return;
  clock.ticks++;
  OK(tw_set(game, TW_NO_ENTITY, TW_IN(Clock, &clock)));
}

static void a_resource(tw_table_flags flags) {
  const tw_type tables[] = {BODY_TYPES, TW_TYPE(Clock, clock_fields, TW_RESOURCE, .flags = flags)};
  const tw_protocol game = {.name = "resource", TW_TYPES(tables)};
  Rig rig = serve(&game, (tw_options){0});
  rig.step = count_ticks;
  const tw_handle client = join_cleanly(&rig, &game, (tw_options){0});
  Clock ours, theirs = {0};
  OK(tw_set(rig.server, TW_NO_ENTITY, TW_IN(Clock, &theirs)));
  run(&rig, 120);
  const uint64_t rollbacks = stats_of(client).rollbacks;
  EACH_FRAME(&rig, 60) {
    OK(tw_get(client, TW_NO_ENTITY, TW_OUT(Clock, &ours)));
    OK(tw_get(rig.server, TW_NO_ENTITY, TW_OUT(Clock, &theirs)));
    EXPECT(flags ? ours.ticks > theirs.ticks : ours.ticks < theirs.ticks);
  }
  EXPECT(stats_of(client).rollbacks == rollbacks);
  finish(&rig);
}

static tw_handle slow_network;

// Each entity costs a replayed tick 10 microseconds. The server shakes them, so that there are replays.
static void replay_slowly(tw_handle game, const tw_tick *tick) {
  for (tw_entity it = TW_NO_ENTITY; SOME(tw_next_entity(game, "Body", &it));) {
    if (tick->is_authority) push(game, it, tick->number / 10 % 2 ? 1 : -1, 0);
    if (tick->is_replay && info_of(game, it).is_simulated) OK(tw_advance(slow_network, 0.01));
  }
}

static void the_replay_budget(double budget_ms, uint64_t least, uint64_t most) {
  Rig rig = serve(&protocol, (tw_options){0});
  const tw_handle client = join_cleanly(&rig, &protocol, (tw_options){.replay_budget_ms = budget_ms});
  rig.step = replay_slowly, slow_network = rig.network;
  spawn_player(&rig, 0, 0, 0);
  for (int index = 1; index <= 30; index++)
    OK(tw_set_predictors(rig.server, spawn_body(&rig, 0, 10 * index, 0), &(tw_predictors){.all = true}));
  run(&rig, 120);
  EACH_FRAME(&rig, 60) EXPECT(stats_of(client).others_predicted >= least && stats_of(client).others_predicted <= most);
  finish(&rig);
}

static void mistakes(void) {
  tw_handle server, client;
  const tw_type predicted[] = {TW_TYPE(Body, body_fields, TW_COMPONENT, .flags = TW_PREDICTED)};
  FAILS(TW_ERROR_ARGUMENT, "only a resource",
        tw_listen(&(tw_protocol){.name = "t", TW_TYPES(predicted)}, NULL, NULL, &server));
  const tw_field fading[] = {TW_FIELD(Controls, run, TW_F32, .flags = TW_FADE)};
  const tw_type bare[] = {TW_TYPE(Controls, fading, TW_INPUT, .flags = TW_BARE)};
  FAILS(TW_ERROR_ARGUMENT, "takes no", tw_listen(&(tw_protocol){.name = "t", TW_TYPES(bare)}, NULL, NULL, &server));

  OK(tw_listen(&(tw_protocol){.name = "t", .types = &types[1], .type_count = 1}, NULL, NULL, &server));
  const tw_entity ball = spawn(server, TW_IN(Body, &(Body){.speed = 0}));
  FAILS(TW_ERROR_NOT_ALLOWED, "TW_INPUT", tw_set_predictors(server, ball, &(tw_predictors){.all = true}));
  FAILS(TW_ERROR_ARGUMENT, "`replay_budget_ms` is -1",
        tw_connect_local(server, &(tw_options){.replay_budget_ms = -1}, &client));
  OK(tw_destroy(server));
}

int main(void) {
  who_predicts();
  a_guessed_input(0);
  a_guessed_input(TW_FADE);
  a_resource(0);
  a_resource(TW_PREDICTED);
  the_replay_budget(0, 30, 30);
  the_replay_budget(0.5, 8, 12);
  mistakes();
}
