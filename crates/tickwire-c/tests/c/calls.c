// Calls, kept calls, requests and operators.
#include "test.h"

typedef struct { char text[32]; } Say;
typedef struct { uint8_t item; } Buy;
typedef struct { uint32_t price; } Receipt;

static const tw_field say_fields[] = {TW_FIELD(Say, text, TW_STRING)};
static const tw_field buy_fields[] = {TW_FIELD(Buy, item, TW_U8)};
static const tw_field receipt_fields[] = {TW_FIELD(Receipt, price, TW_U32)};
static const tw_type receipt_type = TW_TYPE(Receipt, receipt_fields, TW_DATA);
static const tw_type types[] = {
    TW_TYPE(Say, say_fields, TW_CALL, .caller = TW_FROM_SERVER),
    TW_TYPE(Buy, buy_fields, TW_CALL, .caller = TW_FROM_CLIENT, .reply = &receipt_type),
    {.name = "open_door", .role = TW_OPERATOR, .caller = TW_FROM_HOST},
};
static const tw_protocol protocol = {.name = "calls", TW_TYPES(types)};

static void hears(const Rig *rig, tw_handle client, const char *text) {
  Say say;
  Buy buy;
  SAME(await(rig, client, TW_CALLED).name, "Say");
  NONE(tw_read(client, TW_OUT(Buy, &buy)));
  OK(tw_read(client, TW_OUT(Say, &say)));
  SAME(say.text, text);
}

static void requests(const Rig *rig, tw_handle client) {
  uint64_t id;
  Buy buy;
  Receipt receipt;
  OK(tw_request(client, TW_NO_CLIENT, TW_IN(Buy, &(Buy){4}), 5000, &id));
  const tw_event asked = await(rig, rig->server, TW_CALLED);
  OK(tw_read(rig->server, TW_OUT(Buy, &buy)));
  EXPECT(buy.item == 4 && asked.client == rig->ids[0]);
  run(rig, 30);
  count_events(rig->server, 0);
  OK(tw_reply(rig->server, asked.id, TW_IN(Receipt, &(Receipt){250})));
  EXPECT(tw_reply(rig->server, asked.id, TW_IN(Receipt, &(Receipt){1})) < 0);
  EXPECT(await(rig, client, TW_REPLIED).id == id);
  OK(tw_read(client, TW_OUT(Receipt, &receipt)));
  EXPECT(receipt.price == 250);

  OK(tw_request(client, TW_NO_CLIENT, TW_IN(Buy, &buy), 5000, &id));
  OK(tw_decline(rig->server, await(rig, rig->server, TW_CALLED).id, "sold out"));
  const tw_event declined = await(rig, client, TW_UNANSWERED);
  EXPECT(declined.id == id && strstr(declined.text, "sold out"));
  OK(tw_request(client, TW_NO_CLIENT, TW_IN(Buy, &buy), 500, NULL));
  SAME(await(rig, client, TW_UNANSWERED).name, "timed_out");
  count_events(rig->server, 0);
}

static void operators(const Rig *rig, tw_handle client) {
  const tw_arg args[] = {{.kind = TW_ARG_INT, .integer = -3}, {.kind = TW_ARG_STRING, .text = "gate"}};
  FAILS(TW_ERROR_NOT_ALLOWED, "host", tw_call(client, NULL, TW_ARGS("open_door", args, 2)));
  OK(tw_set_host(rig->server, rig->ids[0]));
  await(rig, client, TW_HOST_CHANGED);
  const tw_arg of_a_later_release = {.kind = TW_ARG_INT, .reserved = {1}};
  FAILS(TW_ERROR_ARGUMENT, "reserved", tw_call(client, NULL, TW_ARGS("open_door", &of_a_later_release, 1)));
  OK(tw_call(client, NULL, TW_ARGS("open_door", args, 2)));

  tw_arg arg;
  SAME(await(rig, rig->server, TW_CALLED).name, "open_door");
  OK(tw_next_arg(rig->server, &arg));
  EXPECT(arg.kind == TW_ARG_INT && arg.integer == -3);
  OK(tw_next_arg(rig->server, &arg));
  SAME(arg.text, "gate");
  NONE(tw_next_arg(rig->server, &arg));
}

int main(void) {
  Rig rig = serve(&protocol, (tw_options){0});
  OK(tw_keep(rig.server, "greeting", TW_IN(Say, &(Say){"old"})));
  OK(tw_keep(rig.server, "greeting", TW_IN(Say, &(Say){"welcome"})));
  const tw_handle first = join(&rig, &protocol);
  hears(&rig, first, "welcome");
  OK(tw_withdraw(rig.server, "greeting"));
  NONE(tw_withdraw(rig.server, "greeting"));

  const tw_handle second = join(&rig, &protocol);
  OK(tw_call(rig.server, &(tw_to){.all_but = rig.ids[1]}, TW_IN(Say, &(Say){"a secret"})));
  OK(tw_call(rig.server, &(tw_to){.clients = NULL, .client_count = 0}, TW_IN(Say, &(Say){"for nobody"})));
  OK(tw_call(rig.server, &(tw_to){.all = true}, TW_IN(Say, &(Say){"news"})));
  hears(&rig, first, "a secret");
  hears(&rig, first, "news");
  hears(&rig, second, "news");
  FAILS(TW_ERROR_NOT_ALLOWED, "Say", tw_call(first, NULL, TW_IN(Say, &(Say){"me too"})));

  requests(&rig, first);
  operators(&rig, first);
  finish(&rig);
}
