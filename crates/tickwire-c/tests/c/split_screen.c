// Two players at one client, and a controller that is not the owner.
#include "bodies.h"

static const tw_type types[] = {BODY_TYPES};
static const tw_protocol protocol = {.name = "split-screen", TW_TYPES(types), .local_players = 2};

static bool sees(const Rig *rig, tw_entity entity) {
  tw_entity_info info;
  run(rig, 60);
  return SOME(tw_get_entity_info(rig->clients[0], entity, &info));
}

// Returns the last of them.
static tw_entity controlled(tw_handle client, size_t local_player, int count) {
  tw_entity last = TW_NO_ENTITY;
  for (tw_entity it = TW_NO_ENTITY; SOME(tw_next_controlled(client, local_player, &it)); count--) last = it;
  EXPECT(count == 0);
  return last;
}

static void mistakes(const Rig *rig, tw_entity entity) {
  const tw_handle server = rig->server, client = rig->clients[0];
  const tw_client id = rig->ids[0];
  tw_entity it = TW_NO_ENTITY;
  tw_handle other;
  FAILS(TW_ERROR_ARGUMENT, "no local player 2", tw_control_for(server, entity, id, 2));
  FAILS(TW_ERROR_ARGUMENT, "no local player 256", tw_set_controller(server, entity, id, 256));
  FAILS(TW_ERROR_ARGUMENT, "no local player 2", tw_follow_for(server, id, 2, entity));
  FAILS(TW_ERROR_ARGUMENT, "no local player 2", tw_look_from_for(server, id, 2, 0, 0, 0));
  FAILS(TW_ERROR_ARGUMENT, "`local_players` is 2", tw_stop_looking(server, id, SIZE_MAX));
  FAILS(TW_ERROR_ARGUMENT, "no local player 2", tw_set_input_of(client, 2, TW_IN(Controls, &(Controls){0})));
  FAILS(TW_ERROR_ARGUMENT, "no local player 2", tw_next_controlled(client, 2, &it));
  FAILS(TW_ERROR_ARGUMENT, "`entity` is null", tw_next_controlled(client, 0, NULL));
  FAILS(TW_ERROR_ARGUMENT, "`client` is zero", tw_stop_looking(server, TW_NO_CLIENT, 0));
  FAILS(TW_ERROR_ENTITY, "not in the world", tw_set_controller(server, 999, id, 0));
  FAILS(TW_ERROR_NOT_ALLOWED, "a server", tw_set_controller(client, entity, id, 0));
  FAILS(TW_ERROR_NOT_ALLOWED, "a client", tw_next_controlled(server, 0, &it));
  FAILS(TW_ERROR_ARGUMENT, "from 1 to 16", tw_listen(&(tw_protocol){.name = "t", .local_players = 17}, NULL, NULL, &other));
}

int main(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  rig.step = move_bodies;
  const tw_handle server = rig.server, couch = join_cleanly(&rig, &protocol, (tw_options){0});
  const tw_handle lender = join_cleanly(&rig, &protocol, (tw_options){0});
  const tw_client id = rig.ids[0];
  const tw_entity left = spawn_player(&rig, 0, 0, 0), right = spawn_body(&rig, 0, 1000, 0);
  OK(tw_control_for(server, right, id, 1));
  EXPECT(info_of(server, right).controller == id && info_of(server, right).local_player == 1);

  const tw_entity by_left = spawn_body(&rig, 0, 5, 0), by_right = spawn_body(&rig, 0, 1005, 0);
  const tw_entity far = spawn_body(&rig, 0, 2000, 0);
  OK(tw_set_view_distance(server, TW_NO_CLIENT, 50));
  EXPECT(sees(&rig, by_left) && sees(&rig, by_right) && !sees(&rig, far));
  OK(tw_look_from_for(server, id, 1, 0, 2000, 0));
  EXPECT(sees(&rig, by_left) && !sees(&rig, by_right) && sees(&rig, far));
  OK(tw_follow_for(server, id, 1, right));
  EXPECT(sees(&rig, by_left) && sees(&rig, by_right) && !sees(&rig, far));
  OK(tw_stop_looking(server, id, 1));
  EXPECT(sees(&rig, by_left) && !sees(&rig, by_right) && !sees(&rig, far));

  const uint64_t corrections = stats_of(couch).corrections;
  OK(tw_set_input(couch, TW_IN(Controls, &(Controls){1})));
  OK(tw_set_input_of(couch, 1, TW_IN(Controls, &(Controls){-2})));
  run(&rig, 2);
  EXPECT(body_of(couch, right).at[0] < 0 && body_of(server, right).at[0] == 0);
  EACH_FRAME(&rig, 60) {
    EXPECT(controlled(couch, 0, 1) == left && controlled(couch, 1, 1) == right);
    EXPECT(body_of(couch, right).at[0] == -2 * body_of(couch, left).at[0]);
    EXPECT(body_of(server, right).at[0] == -2 * body_of(server, left).at[0]);
  }
  EXPECT(body_of(server, left).at[0] > 50 && stats_of(couch).corrections == corrections);

  const tw_entity car = spawn_body(&rig, 0, 3000, 0);
  OK(tw_set_owner(server, car, rig.ids[1]));
  OK(tw_set_controller(server, car, id, 1));
  run(&rig, 60);
  EACH_FRAME(&rig, 30) {
    EXPECT(controlled(couch, 1, 2) == car && controlled(lender, 0, 0) == TW_NO_ENTITY);
    EXPECT(info_of(couch, car).is_predicted && !info_of(couch, car).is_mine && info_of(lender, car).is_mine);
    EXPECT(body_of(couch, car).at[0] < body_of(server, car).at[0] && body_of(server, car).at[0] < 0);
  }
  EXPECT(info_of(server, car).owner == rig.ids[1] && info_of(server, car).controller == id);
  OK(tw_set_controller(server, car, TW_NO_CLIENT, 0));
  const float parked = body_of(server, car).at[0];
  EACH_FRAME(&rig, 30) EXPECT(body_of(server, car).at[0] == parked);
  EXPECT(controlled(couch, 1, 1) == right && info_of(server, car).controller == TW_NO_CLIENT);

  mistakes(&rig, car);
  finish(&rig);
}
