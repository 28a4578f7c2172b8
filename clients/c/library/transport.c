#include "library/transport.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/clock.h"
#include "codec/slice.h"

enum { HTTP_UNAVAILABLE = 503, PROBLEM_ROOM = 16 << 10, QUOTED_PAGE = 200 };

typedef struct {
    convd_client *client;
    const http_request *request;
    size_t piece, offset; /* The next byte to send. */
    long status;
    bool has_retry_after;
    char problem[PROBLEM_ROOM]; /* The start of a refusal's body. */
    size_t problem_size;
} attempt;

static void write_escaped(FILE *url, const char *text) {
    for (; *text; text++) {
        char lower = (char)(*text | 0x20);
        if ((lower >= 'a' && lower <= 'z') || strchr("0123456789-._~/", *text))
            fputc(*text, url);
        else
            fprintf(url, "%%%02X", (unsigned char)*text);
    }
}

static bool set_url(convd_client *client, const http_request *request) {
    char *text = NULL;
    size_t size;
    FILE *url = open_memstream(&text, &size);
    if (!url)
        return false;
    fprintf(url, "%s%s", client->base_url, request->route);
    write_escaped(url, request->name ? request->name : "");
    char separator = '?';
    const char *key;
    json_t *value;
    json_object_foreach(request->query, key, value) {
        fputc(separator, url);
        write_escaped(url, key);
        fputc('=', url);
        write_escaped(url, json_string_value(value));
        separator = '&';
    }
    bool written = !ferror(url);
    bool set = fclose(url) == 0 && written && text &&
               curl_easy_setopt(client->curl, CURLOPT_URL, text) == CURLE_OK;
    free(text);
    return set;
}

static bool add_header(struct curl_slist **headers, const char *line) {
    struct curl_slist *longer = curl_slist_append(*headers, line);
    if (longer)
        *headers = longer;
    return longer != NULL;
}

static bool add_media_header(struct curl_slist **headers, const char *name, const char *type) {
    if (!type)
        return true;
    char line[128];
    snprintf(line, sizeof line, "%s: %s", name, type);
    return add_header(headers, line);
}

static size_t on_upload(char *target, size_t size, size_t count, void *context) {
    attempt *self = context;
    size_t room = size * count, filled = 0;
    while (filled < room && self->piece < self->request->piece_count) {
        span piece = self->request->pieces[self->piece];
        size_t taken = min_size(room - filled, piece.size - self->offset);
        if (taken > 0)
            memcpy(target + filled, piece.data + self->offset, taken);
        filled += taken;
        self->offset += taken;
        if (self->offset == piece.size) {
            self->piece++;
            self->offset = 0;
        }
    }
    return filled;
}

/* libcurl starts again when it finds that the daemon has closed a kept connection. */
static int on_rewind(void *context, curl_off_t offset, int origin) {
    attempt *self = context;
    if (offset != 0 || origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    self->piece = self->offset = 0;
    return CURL_SEEKFUNC_OK;
}

/* Read as JSON, because strtod follows the program's locale. */
static double compute_seconds(span timing) {
    static const char label[] = "compute;dur=";
    const char *found = memmem(timing.data, timing.size, label, strlen(label));
    if (!found)
        return -1;
    span rest = span_between(found + strlen(label), span_end(timing));
    json_t *number =
        json_loadb(rest.data, rest.size, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    double seconds = json_is_number(number) ? json_number_value(number) * 1e-3 : -1;
    json_decref(number);
    return seconds;
}

static size_t on_header(char *line, size_t size, size_t count, void *context) {
    attempt *self = context;
    span value = {line, size * count};
    span name = span_split(&value, ':');
    curl_easy_getinfo(self->client->curl, CURLINFO_RESPONSE_CODE, &self->status);
    self->has_retry_after |= span_equals_any_case(name, "Retry-After");
    if (span_equals_any_case(name, "Server-Timing"))
        self->client->compute_seconds = compute_seconds(value);
    if (span_equals_any_case(name, "Convd-Clipped") && span_ends_with(value, "\n"))
        self->client->clipped = strtoull(span_trim(value).data, NULL, 10);
    return size * count;
}

static bool is_success(const attempt *self) {
    return self->status / 100 == 2;
}

static int cancel(convd_client *client) {
    failure_set(&client->last, CONVD_CANCELLED, "a callback cancelled the call");
    return 1;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context) {
    attempt *self = context;
    const http_request *request = self->request;
    if (!is_success(self)) {
        size_t kept = min_size(size * count, sizeof self->problem - self->problem_size);
        memcpy(self->problem + self->problem_size, bytes, kept);
        self->problem_size += kept;
    } else if (request->receive && request->receive(request->context, bytes, size * count) != 0) {
        cancel(self->client);
        return 0;
    }
    return size * count;
}

static int on_progress(void *context, curl_off_t receive_total, curl_off_t received,
                       curl_off_t send_total, curl_off_t sent) {
    convd_client *client = context;
    convd_progress now = {(uint64_t)sent, (uint64_t)send_total, (uint64_t)received,
                          (uint64_t)receive_total};
    bool go_on = !client->progress || client->progress(client->progress_context, &now) == 0;
    return go_on ? 0 : cancel(client);
}

static void set_callbacks(CURL *curl, attempt *self) {
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_upload);
    curl_easy_setopt(curl, CURLOPT_READDATA, self);
    curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_rewind);
    curl_easy_setopt(curl, CURLOPT_SEEKDATA, self);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, self);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, self);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, self->client);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

static bool set_method(CURL *curl, const http_request *request) {
    size_t size = 0;
    for (size_t i = 0; i < request->piece_count; i++)
        size += request->pieces[i].size;
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(curl, request->content_type ? CURLOPT_POST : CURLOPT_HTTPGET, 1L);
    return curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method) == CURLE_OK;
}

static bool report_refusal(const attempt *self) {
    failure *out = &self->client->last;
    self->client->error.http_status = (int)self->status;
    json_t *problem = json_loadb(self->problem, self->problem_size, 0, NULL);
    const char *detail, *code = "", *field = "";
    if (json_unpack(problem, "{ss s?s s?s}", "detail", &detail, "code", &code, "field", &field) ==
        0) {
        failure_set(out, CONVD_REFUSED, "%s", detail);
        snprintf(out->code, sizeof out->code, "%s", code);
        snprintf(out->field, sizeof out->field, "%s", field);
    } else { /* A proxy's page, most likely. */
        span page = span_trim((span){self->problem, min_size(self->problem_size, QUOTED_PAGE)});
        failure_set(out, CONVD_REFUSED, "%s answered with status %ld%s%.*s", self->client->address,
                    self->status, page.size > 0 ? ": " : "", (int)page.size, page.data);
    }
    json_decref(problem);
    return false;
}

static bool report_breakdown(const attempt *self, CURLcode outcome, const char *reason) {
    convd_client *client = self->client;
    if (outcome == CURLE_OUT_OF_MEMORY)
        return FAILURE_NO_MEMORY(&client->last);
    if (!*reason)
        reason = curl_easy_strerror(outcome);
    if (is_success(self))
        return FAILURE(&client->last, CONVD_TRANSPORT, "the answer from %s was cut short: %s",
                       client->address, reason);
    return FAILURE(&client->last, CONVD_TRANSPORT, "no answer from %s: %s", client->address,
                   reason);
}

/* False if the wait is cancelled. */
static bool wait_to_retry(const attempt *self) {
    curl_off_t seconds = 1;
    if (self->has_retry_after)
        curl_easy_getinfo(self->client->curl, CURLINFO_RETRY_AFTER, &seconds);
    /* The jitter keeps clients that were refused together from returning together. */
    double now = clock_now();
    double jitter = (double)((uint64_t)(now * 1e6) % 256) / 1024;
    double end = now + (double)seconds * (1 + jitter);
    while ((now = clock_now()) < end) {
        if (on_progress(self->client, 0, 0, 0, 0) != 0)
            return false;
        struct timespec pause = clock_timespec(end - now < 1 ? end - now : 1);
        nanosleep(&pause, NULL);
    }
    return true;
}

static bool perform(convd_client *client, const http_request *request) {
    for (int retries = request->once ? 0 : client->retries;; retries--) {
        attempt self = {.client = client, .request = request};
        char reason[CURL_ERROR_SIZE] = "";
        set_callbacks(client->curl, &self);
        curl_easy_setopt(client->curl, CURLOPT_ERRORBUFFER, reason);
        CURLcode outcome = curl_easy_perform(client->curl);
        curl_easy_setopt(client->curl, CURLOPT_ERRORBUFFER, NULL);
        if (client->last.status != CONVD_OK)
            return false;
        /* A refusal counts even if it broke off the upload. */
        if (self.status < 300)
            return outcome == CURLE_OK || report_breakdown(&self, outcome, reason);
        if (self.status != HTTP_UNAVAILABLE || retries <= 0)
            return report_refusal(&self);
        if (!wait_to_retry(&self))
            return false;
    }
}

bool transport_send(convd_client *client, const http_request *request) {
    struct curl_slist *headers = NULL;
    bool ready = set_url(client, request) && set_method(client->curl, request) &&
                 (!client->authorization || add_header(&headers, client->authorization)) &&
                 add_media_header(&headers, "Accept", request->accept) &&
                 add_media_header(&headers, "Content-Type", request->content_type);
    curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, headers);
    bool answered = ready ? perform(client, request) : FAILURE_NO_MEMORY(&client->last);
    curl_easy_setopt(client->curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);
    return answered;
}
