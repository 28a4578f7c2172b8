#include "server/process/signals.h"

#include <pthread.h>
#include <signal.h>

#include "base/arith.h"
#include "base/clock.h"

static const int steering[] = {SIGTERM, SIGINT, SIGHUP};
static sigset_t steering_set;
static pthread_t main_thread;

/* Only a thread that a library started before main can get here. */
static void pass_to_main_thread(int number) {
    pthread_kill(main_thread, number);
}

bool signals_init(void) {
    main_thread = pthread_self();
    sigemptyset(&steering_set);
    for (size_t i = 0; i < COUNT_OF(steering); i++)
        sigaddset(&steering_set, steering[i]);
    if (pthread_sigmask(SIG_BLOCK, &steering_set, NULL) != 0)
        return false;
    struct sigaction action = {.sa_handler = pass_to_main_thread, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(steering); i++)
        if (sigaction(steering[i], &action, NULL) != 0)
            return false;
    return signal(SIGPIPE, SIG_IGN) != SIG_ERR && signal(SIGXFSZ, SIG_IGN) != SIG_ERR &&
           signal(SIGIO, SIG_IGN) != SIG_ERR;
}

int signals_wait(double seconds) {
    struct timespec timeout = clock_timespec(seconds > 0 ? seconds : 0);
    int number = sigtimedwait(&steering_set, NULL, &timeout);
    return number > 0 ? number : 0;
}
