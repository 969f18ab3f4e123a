// Listening for browsers.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "test.h"

static const tw_protocol protocol = {.name = "web"};

// The first line of the answer to a browser that opens a WebSocket.
static const char *open_socket(tw_handle handle, const char *origin) {
  static char text[512];
  int port;
  OK(tw_get_text(handle, TW_WEB_URL, text, sizeof text));
  EXPECT(sscanf(text, "http://127.0.0.1:%d/", &port) == 1);
  const struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const int stream = socket(AF_INET, SOCK_STREAM, 0);
  EXPECT(connect(stream, (const struct sockaddr *)&to, sizeof to) == 0);
  const int size = snprintf(text, sizeof text,
                            "GET / HTTP/1.1\r\nHost: here\r\nOrigin: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                            "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n", origin);
  EXPECT(write(stream, text, size) == size && recv(stream, text, 12, MSG_WAITALL) == 12);
  close(stream);
  text[12] = 0;
  return text;
}

int main(void) {
  tw_handle server, relay;
  OK(tw_listen(&protocol, NULL, "127.0.0.1:0", &server));
  FAILS(TW_ERROR_ARGUMENT, "go together", tw_listen_web(server, &(tw_web_options){.key_file = "key.pem"}, "127.0.0.1:0"));
  OK(tw_listen_web(server, &(tw_web_options){.origins = "https://a.example https://b.example"}, "127.0.0.1:0"));
  SAME(open_socket(server, "https://b.example"), "HTTP/1.1 101");
  SAME(open_socket(server, "https://c.example"), "HTTP/1.1 403");
  OK(tw_destroy(server));

  OK(tw_relay(NULL, "127.0.0.1:0", &relay));
  OK(tw_listen_web(relay, NULL, "127.0.0.1:0"));
  SAME(open_socket(relay, "https://c.example"), "HTTP/1.1 101");
  OK(tw_destroy(relay));
}
