// Client authority, and the server's check of what clients and owners write.
#include "bodies.h"

typedef struct { char text[8]; } Label;
typedef struct { char text[32]; } LongLabel;

static const tw_field label_fields[] = {TW_FIELD(Label, text, TW_STRING)};
static const tw_field long_label_fields[] = {TW_FIELD(LongLabel, text, TW_STRING)};
static const tw_type types[] = {
    TW_TYPE(Controls, controls_fields, TW_INPUT),
    TW_TYPE(Body, body_fields, TW_COMPONENT, .flags = TW_CLIENT_WRITES),
    TW_TYPE(Label, label_fields, TW_COMPONENT, .flags = TW_OWNER_WRITES),
};
// The clients' build has room for more.
static const tw_type client_types[] = {
    TW_TYPE(Controls, controls_fields, TW_INPUT),
    TW_TYPE(Body, body_fields, TW_COMPONENT, .flags = TW_CLIENT_WRITES),
    TW_TYPE(LongLabel, long_label_fields, TW_COMPONENT, .flags = TW_OWNER_WRITES, .wire_name = "Label"),
};
static const tw_protocol client_protocol = {.name = "authority", TW_TYPES(client_types)};

typedef struct {
  const Rig *rig;
  tw_entity entity;
  tw_client client;
  int accepted, refused, truncated;
  double elapsed;
  Label old_label;
} Referee;

static bool check_write(void *context, const tw_write *write) {
  Referee *referee = context;
  tw_handle other = 9;
  EXPECT(write->entity == referee->entity && write->client == referee->client);
  EXPECT((uintptr_t)write->old_value % 64 == 0 && (uintptr_t)write->new_value % 64 == 0);
  FAILS(TW_ERROR_BUSY, "`check_write` can't call", tw_despawn(referee->rig->server, write->entity));
  FAILS(TW_ERROR_BUSY, "`check_write` can't call", tw_destroy(referee->rig->server));
  FAILS(TW_ERROR_BUSY, "`check_write` can't call", tw_advance(referee->rig->network, 1));
  FAILS(TW_ERROR_BUSY, "`check_write` can't call", tw_simulate(1, &other));
  EXPECT(other == 0);

  bool is_fair;
  if (strcmp(write->type_name, "Body") == 0) {
    const Body *from = write->old_value, *to = write->new_value;
    is_fair = fabs(to->at[0] - from->at[0]) <= 5 + 100 * write->elapsed;
    referee->elapsed = write->elapsed;
  } else {
    SAME(write->type_name, "Label");
    referee->old_label = *(const Label *)write->old_value;
    is_fair = !write->is_truncated && strcmp(((const Label *)write->new_value)->text, "rude") != 0;
  }
  referee->accepted += is_fair, referee->refused += !is_fair, referee->truncated += write->is_truncated;
  return is_fair;
}

static void ask(const Rig *rig, size_t client, tw_entity entity) {
  OK(tw_request_authority(rig->clients[client], entity));
  const tw_event event = await(rig, rig->server, TW_AUTHORITY_REQUESTED);
  EXPECT(event.client == rig->ids[client] && event.entity == entity);
}

static tw_handle carrier;
static tw_entity carried;

static void carry(tw_handle game, const tw_tick *tick) {
  (void)tick;
  if (game == carrier && info_of(game, carried).has_authority) push(game, carried, 1, 0);
}

static void a_client_carries_a_crate(Rig *rig, Referee *referee) {
  const tw_handle server = rig->server, first = rig->clients[0], second = rig->clients[1];
  const tw_entity crate = spawn_body(rig, 0, 0, 0);
  referee->entity = carried = crate, referee->client = rig->ids[0], carrier = first;
  run(rig, 120);
  rig->step = carry;
  EXPECT(count_changes(first, TW_AUTHORITY_CHANGED, crate) == 0);
  ask(rig, 0, crate);
  OK(tw_set_authority(server, crate, rig->ids[0]));
  run(rig, 60);
  EXPECT(count_changes(first, TW_AUTHORITY_CHANGED, crate) == 1 && info_of(server, crate).authority == rig->ids[0]);
  ask(rig, 1, crate);
  EXPECT(await(rig, second, TW_AUTHORITY_DENIED).entity == crate);

  float shown = body_of(view_of(second), crate).at[0];
  EACH_FRAME(rig, 60) {
    const float next = body_of(view_of(second), crate).at[0];
    EXPECT(info_of(first, crate).has_authority && !info_of(second, crate).has_authority);
    EXPECT(next >= shown && next < body_of(first, crate).at[0]);
    shown = next;
  }
  EXPECT(shown > 80 && referee->accepted > 80 && referee->refused == 0);
  NEAR(referee->elapsed, 1.0 / 60, 0.005);

  push(first, crate, 5000, 0);
  EACH_FRAME(rig, 60) EXPECT(body_of(server, crate).at[0] < 1000 && body_of(view_of(second), crate).at[0] < 1000);
  EXPECT(referee->refused > 0 && body_of(first, crate).at[0] < 1000);

  rig->step = NULL;
  const float dropped_at = body_of(first, crate).at[0];
  OK(tw_release_authority(first, crate));
  const tw_event event = await(rig, server, TW_AUTHORITY_RETURNED);
  EXPECT(event.client == rig->ids[0] && event.entity == crate && info_of(server, crate).authority == TW_NO_CLIENT);
  NEAR(body_of(server, crate).at[0], dropped_at, 0.125);
  run(rig, 30);
  EXPECT(count_changes(first, TW_AUTHORITY_CHANGED, crate) == 1 && !info_of(first, crate).has_authority);

  OK(tw_set_authority(server, crate, rig->ids[1]));
  run(rig, 30);
  EXPECT(info_of(second, crate).has_authority);
  OK(tw_set_authority(server, crate, TW_NO_CLIENT));
  run(rig, 30);
  EXPECT(!info_of(second, crate).has_authority);
}

static void write_label(const Rig *rig, tw_entity sign, LongLabel written, const char *result) {
  Label label;
  OK(tw_set(rig->clients[1], sign, TW_IN(LongLabel, &written)));
  run(rig, 60);
  OK(tw_get(rig->server, sign, TW_OUT(Label, &label)));
  OK(tw_get(rig->clients[1], sign, TW_OUT(LongLabel, &written)));
  SAME(label.text, result);
  SAME(written.text, result);
}

static void an_owner_writes_a_label(const Rig *rig, Referee *referee) {
  const tw_entity sign = spawn(rig->server, TW_IN(Label, &(Label){"new"}));
  referee->entity = sign, referee->client = rig->ids[1];
  OK(tw_set_owner(rig->server, sign, rig->ids[1]));
  run(rig, 60);
  write_label(rig, sign, (LongLabel){"kind"}, "kind");
  SAME(referee->old_label.text, "new");
  write_label(rig, sign, (LongLabel){"rude"}, "kind");
  EXPECT(referee->truncated == 0);
  write_label(rig, sign, (LongLabel){"kind at first, then rude"}, "kind");
  EXPECT(referee->truncated > 0);
}

static void mistakes(const Rig *rig) {
  const tw_handle server = rig->server, client = rig->clients[0];
  FAILS(TW_ERROR_NOT_ALLOWED, "a server", tw_set_authority(client, carried, rig->ids[0]));
  FAILS(TW_ERROR_NOT_ALLOWED, "a client", tw_request_authority(server, carried));
  FAILS(TW_ERROR_NOT_ALLOWED, "a client", tw_release_authority(server, carried));
  FAILS(TW_ERROR_ENTITY, "not in the world", tw_set_authority(server, 999, rig->ids[0]));
  FAILS(TW_ERROR_ENTITY, "not in the world", tw_request_authority(client, TW_NO_ENTITY));
  FAILS(TW_ERROR_ENTITY, "not an entity", tw_release_authority(client, UINT64_MAX));
  NONE(tw_release_authority(client, 999));
  NONE(tw_release_authority(client, TW_NO_ENTITY));
  run(rig, 30);
  EXPECT(count_events(client, TW_DISCONNECTED) == 0);

  const tw_type plain[] = {BODY_TYPES};
  const tw_type resource[] = {TW_TYPE(Label, label_fields, TW_RESOURCE, .flags = TW_CLIENT_WRITES)};
  tw_handle other;
  FAILS(TW_ERROR_ARGUMENT, "only a component",
        tw_listen(&(tw_protocol){.name = "t", TW_TYPES(resource)}, NULL, NULL, &other));
  OK(tw_listen(&(tw_protocol){.name = "t", TW_TYPES(plain)}, NULL, NULL, &other));
  FAILS(TW_ERROR_NOT_ALLOWED, "TW_CLIENT_WRITES",
        tw_set_authority(other, spawn(other, TW_IN(Body, &(Body){.speed = 0})), 1));
  OK(tw_destroy(other));
}

int main(void) {
  Referee referee = {0};
  const tw_protocol protocol = {.name = "authority", TW_TYPES(types), .check_write = check_write, .check_context = &referee};
  Rig rig = serve(&protocol, (tw_options){0});
  referee.rig = &rig;
  join_cleanly(&rig, &client_protocol, (tw_options){0});
  join_cleanly(&rig, &client_protocol, (tw_options){0});
  a_client_carries_a_crate(&rig, &referee);
  an_owner_writes_a_label(&rig, &referee);
  mistakes(&rig);
  finish(&rig);
}
