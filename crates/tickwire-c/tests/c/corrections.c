// Finding a misprediction, and a tolerance that lets a small one pass.
#include "bodies.h"

static const tw_type types[] = {BODY_TYPES};
static const tw_protocol protocol = {.name = "corrections", TW_TYPES(types)};

static uint64_t count_of(tw_handle client, tw_correction_log log) {
  uint64_t count;
  OK(tw_count_corrections(client, log, &count));
  return count;
}

static void mistakes(const Rig *rig) {
  const tw_handle client = rig->clients[0];
  const tw_correction_log own = TW_OWN_CORRECTIONS;
  tw_correction correction;
  uint64_t count;
  double size;
  NONE(tw_get_correction(client, own, SIZE_MAX, &correction));
  FAILS(TW_ERROR_NOT_ALLOWED, "a client", tw_get_correction(rig->server, own, 0, &correction));
  FAILS(TW_ERROR_ARGUMENT, "0 is not a `tw_correction_log`", tw_count_corrections(client, 0, &count));
  FAILS(TW_ERROR_ARGUMENT, "`correction` is null", tw_get_correction(client, own, 0, NULL));
  FAILS(TW_ERROR_ARGUMENT, "`count` is null", tw_count_corrections(client, own, NULL));
  FAILS(TW_ERROR_ARGUMENT, "`count` is null", tw_count_corrections_over(client, own, 1, NULL));
  FAILS(TW_ERROR_ARGUMENT, "`size` is NaN", tw_count_corrections_over(client, own, NAN, &count));
  FAILS(TW_ERROR_ARGUMENT, "`size` is null", tw_get_correction_percentile(client, own, 50, NULL));
  FAILS(TW_ERROR_ARGUMENT, "from 0 to 100", tw_get_correction_percentile(client, own, 101, &size));

  const tw_field fields[] = {TW_FIELD(Body, speed, TW_F32, .tolerance = -1)};
  const tw_type tables[] = {TW_TYPE(Body, fields, TW_COMPONENT)};
  tw_handle server;
  FAILS(TW_ERROR_ARGUMENT, "a tolerance is", tw_listen(&(tw_protocol){.name = "t", TW_TYPES(tables)}, NULL, NULL, &server));
}

static void the_logs(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  rig.step = move_bodies;
  const tw_handle client = join_cleanly(&rig, &protocol, (tw_options){0});
  const tw_entity player = spawn_player(&rig, 0, 0, 0), ball = spawn_body(&rig, 0, 50, 1);
  OK(tw_set_predictors(rig.server, ball, &(tw_predictors){.all = true}));
  run(&rig, 120);
  tw_correction it;
  NONE(tw_get_correction(client, TW_OWN_CORRECTIONS, 0, &it));

  tw_info before;
  OK(tw_get_info(rig.server, &before));
  push(rig.server, player, 3, -4);
  run(&rig, 30);
  OK(tw_get_correction(client, TW_OWN_CORRECTIONS, 0, &it));
  EXPECT(it.entity == player && it.size == 5 && it.tick == before.tick + 1 && it.misprediction_count == 2);
  SAME(it.mispredictions[0].field, "Body.at[0]");
  SAME(it.mispredictions[1].field, "Body.at[1]");
  EXPECT(it.mispredictions[0].error == -3 && it.mispredictions[1].error == 4 && it.mispredictions[0].is_number);
  EXPECT(it.mispredictions[0].tick == it.tick && strstr(it.text, "`Body.at[1]` by +4"));

  for (int pushes = 0; pushes < 3; pushes++, run(&rig, 30)) push(rig.server, player, 0, 1);
  OK(tw_teleport(rig.server, player));
  run(&rig, 30);
  const double newest_first[] = {0, 1, 1, 1, 5};
  for (size_t index = 0; index < TW_COUNT(newest_first); index++) {
    OK(tw_get_correction(client, TW_OWN_CORRECTIONS, index, &it));
    EXPECT(it.size == newest_first[index] && it.mispredictions[0].is_number == (index > 0));
  }
  NONE(tw_get_correction(client, TW_OWN_CORRECTIONS, 5, &it));

  uint64_t large;
  double median, largest;
  OK(tw_count_corrections_over(client, TW_OWN_CORRECTIONS, 2, &large));
  OK(tw_get_correction_percentile(client, TW_OWN_CORRECTIONS, 50, &median));
  OK(tw_get_correction_percentile(client, TW_OWN_CORRECTIONS, 100, &largest));
  EXPECT(count_of(client, TW_OWN_CORRECTIONS) == 5 && large == 1 && median == 1 && largest == 5);
  EXPECT(count_of(client, TW_OTHER_CORRECTIONS) == 0);

  const tw_stats old = stats_of(client);
  push(rig.server, ball, 0, 8);
  run(&rig, 30);
  OK(tw_get_correction(client, TW_OTHER_CORRECTIONS, 0, &it));
  EXPECT(it.entity == ball && it.size == 8 && count_of(client, TW_OTHER_CORRECTIONS) == 1);
  EXPECT(stats_of(client).corrections == old.corrections && stats_of(client).rollbacks == old.rollbacks + 1);
  mistakes(&rig);
  finish(&rig);
}

static uint64_t rollbacks_after_a_push(double tolerance, float by) {
  const tw_field fields[] = {TW_FIELD(Body, at, TW_F32, .count = 2, .step = 0.125, .tolerance = tolerance),
                             body_fields[1], body_fields[2]};
  const tw_type tables[] = {TW_TYPE(Controls, controls_fields, TW_INPUT), TW_TYPE(Body, fields, TW_COMPONENT)};
  const tw_protocol game = {.name = "tolerance", TW_TYPES(tables)};
  Rig rig = serve(&game, (tw_options){0});
  const tw_handle client = join_cleanly(&rig, &game, (tw_options){0});
  const tw_entity player = spawn_player(&rig, 0, 0, 0);
  run(&rig, 120);
  const uint64_t before = stats_of(client).rollbacks;
  push(rig.server, player, by, 0);
  run(&rig, 30);
  const uint64_t after = stats_of(client).rollbacks;
  finish(&rig);
  return after - before;
}

int main(void) {
  the_logs();
  EXPECT(rollbacks_after_a_push(0, 0.5) == 1);
  EXPECT(rollbacks_after_a_push(1, 0.5) == 0);
  EXPECT(rollbacks_after_a_push(1, 1.5) == 1);
}
