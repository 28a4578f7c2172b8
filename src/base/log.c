#include "base/log.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/text.h"

const char *const log_level_names[LEVEL_COUNT] = {"debug", "info", "warn", "error"};

enum {
    VALUE_LIMIT = 1024,
    /* Values stop short of the end, so that the keys and punctuation after them always fit. */
    RESERVE = 512,
    STALL_MILLISECONDS = 500,
};

static struct {
    log_level least;
    log_format format;
    bool may_stall;
    pthread_mutex_t lock;
    size_t dropped;
} sink = {.least = LEVEL_INFO, .lock = PTHREAD_MUTEX_INITIALIZER};

/* No longer than a pipe writes in one piece. */
typedef struct {
    char text[PIPE_BUF];
    size_t size;
} line;

void log_configure(log_level least, log_format format) {
    struct stat status;
    sink.least = least;
    sink.format = format;
    sink.may_stall = fstat(STDERR_FILENO, &status) != 0 || S_ISFIFO(status.st_mode) ||
                     S_ISSOCK(status.st_mode) || isatty(STDERR_FILENO);
}

static void put_bytes(line *out, const char *bytes, size_t count) {
    count = min_size(count, sizeof out->text - out->size);
    memcpy(out->text + out->size, bytes, count);
    out->size += count;
}

static void put(line *out, const char *text) {
    put_bytes(out, text, strlen(text));
}

static bool is_plain(char byte) {
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

static void put_escaped(line *out, const char *value) {
    /* Escapes count too, so that one value can't crowd out those after it. */
    size_t end = min_size(out->size + VALUE_LIMIT, sizeof out->text - RESERVE);
    size_t size = out->size;
    while (size < end && is_plain(*value))
        out->text[size++] = *value++;
    out->size = size;
    while (*value && out->size < end) {
        if (*value == '"' || *value == '\\')
            put(out, "\\");
        put(out, text_take_printable(&value).text);
    }
}

static void put_value(line *out, const log_field *field) {
    if (!field->text) {
        char text[32];
        snprintf(text, sizeof text, "%.*f", field->number == (double)(int64_t)field->number ? 0 : 3,
                 field->number);
        put(out, text);
        return;
    }
    bool bare = sink.format == LOG_AS_TEXT && field->text[0] && !strpbrk(field->text, " =\"");
    put(out, bare ? "" : "\"");
    put_escaped(out, field->text);
    put(out, bare ? "" : "\"");
}

/* Each thread formats a second only once. */
static void put_time(line *out) {
    static _Thread_local time_t second;
    static _Thread_local char text[32];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (!text[0] || now.tv_sec != second) {
        second = now.tv_sec;
        strftime(text, sizeof text, "%FT%T.", gmtime_r(&second, &(struct tm){0}));
    }
    char fraction[32];
    snprintf(fraction, sizeof fraction, "%03ldZ", now.tv_nsec / 1000000);
    put(out, text);
    put(out, fraction);
}

static void compose(line *out, log_level level, const char *message, const log_field *fields,
                    size_t count) {
    bool json = sink.format == LOG_AS_JSON;
    out->size = 0;
    put(out, json ? "{\"time\":\"" : "");
    put_time(out);
    put(out, json ? "\",\"level\":\"" : " ");
    put(out, log_level_names[level]);
    put(out, json ? "\",\"message\":\"" : " ");
    put_escaped(out, message);
    put(out, json ? "\"" : "");
    for (size_t i = 0; i < count; i++) {
        if (!fields[i].key)
            continue;
        put(out, json ? ",\"" : " ");
        put(out, fields[i].key);
        put(out, json ? "\":" : "=");
        put_value(out, &fields[i]);
    }
    put(out, json ? "}\n" : "\n");
}

static void write_line(const line *out) {
    while (write(STDERR_FILENO, out->text, out->size) < 0 && errno == EINTR)
        continue;
}

/* A reader that has stopped must not stop the service: after one wait, lines are dropped and
 * counted until it reads again. */
static void write_unless_stalled(const line *out) {
    pthread_mutex_lock(&sink.lock);
    struct pollfd watched = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (sink.dropped > 0 && poll(&watched, 1, 0) > 0) {
        line notice;
        log_field lost = {.key = "lines", .number = (double)sink.dropped};
        compose(&notice, LEVEL_WARN, "dropped log lines while stderr was blocked", &lost, 1);
        write_line(&notice);
        sink.dropped = 0;
    }
    if (sink.dropped == 0 && poll(&watched, 1, STALL_MILLISECONDS) != 0)
        write_line(out);
    else
        sink.dropped++;
    pthread_mutex_unlock(&sink.lock);
}

void log_event(log_level level, const char *message, const log_field *fields, size_t count) {
    if (level < sink.least)
        return;
    line out;
    compose(&out, level, message, fields, count);
    if (sink.may_stall)
        write_unless_stalled(&out);
    else
        write_line(&out);
}

void log_message(log_level level, const char *format, ...) {
    char message[VALUE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_event(level, message, NULL, 0);
}
