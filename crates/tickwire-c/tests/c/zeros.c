// Text with a zero in it, which only another language can send. It takes the address of a server that does.
#include "test.h"

typedef struct { char text[16]; } Say;

static const tw_field say_fields[] = {TW_FIELD(Say, text, TW_STRING)};
static const tw_type types[] = {TW_TYPE(Say, say_fields, TW_CALL, .caller = TW_FROM_SERVER)};
static const tw_protocol protocol = {.name = "zeros", TW_TYPES(types)};

int main(int count, char **arguments) {
  tw_handle client;
  EXPECT(count == 2);
  OK(tw_connect(&protocol, NULL, arguments[1], &client));
  for (tw_event event = {0}; event.kind != TW_CALLED;) {
    if (!SOME(tw_poll(client, &event))) OK(tw_wait(client));
    EXPECT(event.kind != TW_REFUSED && event.kind != TW_DISCONNECTED);
  }

  Say say;
  EXPECT(tw_read(client, TW_OUT(Say, &say)) == TW_TRUNCATED);
  SAME(say.text, "yes");
  tw_arg arg;
  EXPECT(tw_next_arg(client, &arg) == TW_TRUNCATED);
  EXPECT(arg.size == 6 && memcmp(arg.text, "yes\0no", 7) == 0);
  OK(tw_destroy(client));
}
