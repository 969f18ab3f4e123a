// Loads the library, uses it and unloads it, again and again, as an editor does. It takes the library and a scenario.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tickwire.h>
#include <unistd.h>

#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #__VA_ARGS__), _exit(1)))
#define CALL(function, ...) EXPECT((__extension__(__typeof__(&function)) dlsym(library, #function))(__VA_ARGS__) == TW_OK)

// Linux lists a thread for a moment after it was joined, with this flag.
#define EXITING 4

typedef struct { bool jump; } Controls;
static const tw_field controls_fields[] = {TW_FIELD(Controls, jump, TW_BOOL)};
static const tw_type types[] = {TW_TYPE(Controls, controls_fields, TW_INPUT)};
static const tw_protocol protocol = {.name = "unload", TW_TYPES(types)};

static const char *path, *scenario;
static void *library;
static sem_t asked, answered;

// Stands in for a slow name server.
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
  (void)name, (void)service, (void)hints, (void)found;
  sem_post(&asked);
  sem_wait(&answered);
  usleep(300000);
  return EAI_NONAME;
}

static int count_threads(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; (task = readdir(tasks));) {
    char name[300];
    unsigned flags;
    snprintf(name, sizeof name, "/proc/self/task/%s/stat", task->d_name);
    FILE *file = task->d_name[0] == '.' ? NULL : fopen(name, "r");
    if (!file) continue;
    count += fscanf(file, "%*[^)]) %*c %*d %*d %*d %*d %*d %u", &flags) == 1 && !(flags & EXITING);
    fclose(file);
  }
  closedir(tasks);
  return count;
}

static void play(void) {
  const int threads = count_threads();
  tw_handle last, client;
  EXPECT((library = dlopen(path, RTLD_NOW)) != NULL);
  if (strcmp(scenario, "host") == 0) CALL(tw_host_match, &protocol, NULL, "127.0.0.1:0", &last);
  else if (strcmp(scenario, "server") == 0) CALL(tw_listen, &protocol, NULL, "127.0.0.1:0", &last);
  else {
    CALL(tw_simulate, 1, &last);
    CALL(tw_connect, &protocol, NULL, "slow.invalid", &client);
    sem_wait(&asked);
    // Dropping a client, even that of the last socket, does not wait for the answer. Only the last handle does.
    CALL(tw_destroy, client);
  }
  EXPECT(count_threads() > threads);
  sem_post(&answered);
  CALL(tw_destroy, last);
  EXPECT(count_threads() == threads);
}

static void *play_on_a_worker(void *unloads) {
  play();
  if (unloads) EXPECT(dlclose(library) == 0);
  return NULL;
}

static void on_a_worker(bool unloads) {
  pthread_t worker;
  EXPECT(pthread_create(&worker, NULL, play_on_a_worker, unloads ? &worker : NULL) == 0);
  EXPECT(pthread_join(worker, NULL) == 0);
}

int main(int count, char **arguments) {
  EXPECT(count == 3);
  path = arguments[1], scenario = arguments[2];
  sem_init(&asked, 0, 0), sem_init(&answered, 0, 0);
  alarm(300);

  on_a_worker(true);
  for (int round = 0; round < 2; round++) {
    on_a_worker(false);
    EXPECT(dlclose(library) == 0);
    EXPECT(dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
    // A thread that was left would wake by now, in code that has gone.
    usleep(400000);
  }
  play();
  EXPECT(dlclose(library) == 0);
}
