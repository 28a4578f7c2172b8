#include "convctl/progress.h"

#include <stdbool.h>
#include <stdio.h>

#include "base/clock.h"

#define ERASE_LINE "\r\x1B[K"

static const double FIRST_DELAY = 0.3, INTERVAL = 0.1;

static double began, due;
static bool is_shown, is_stopped;

static void show_transfer(const char *verb, uint64_t done, uint64_t total) {
    fprintf(stderr, ERASE_LINE "%s %.1f MB", verb, (double)done * 1e-6);
    if (total > 0)
        fprintf(stderr, " of %.1f (%.0f%%)", (double)total * 1e-6,
                100 * (double)done / (double)total);
}

int progress_show(void *context, const convd_progress *progress) {
    (void)context;
    double now = clock_now();
    if (began == 0) {
        began = now;
        due = now + FIRST_DELAY;
    }
    if (now < due || is_stopped)
        return 0;
    if (progress->received > 0)
        show_transfer("receiving", progress->received, progress->receive_total);
    else if (progress->sent < progress->send_total)
        show_transfer("sending", progress->sent, progress->send_total);
    else
        fprintf(stderr, ERASE_LINE "waiting for the daemon, %.0f s", now - began);
    fflush(stderr);
    is_shown = true;
    due = now + INTERVAL;
    return 0;
}

void progress_clear(void) {
    if (is_shown)
        fputs(ERASE_LINE, stderr);
    fflush(stderr);
    is_shown = false;
    began = 0;
}

void progress_stop(void) {
    progress_clear();
    is_stopped = true;
}
