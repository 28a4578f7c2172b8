#include "library/handle.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/version.h"
#include "codec/slice.h"

#define DEFAULT_URL "http://127.0.0.1:2668"
#define UNIX_SCHEME "unix:"

enum { DEFAULT_RETRIES = 5, CONNECT_SECONDS = 10 };

const char *convd_version(void) {
    return CONVD_VERSION;
}

static const char *from_environment(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static void check_option(convd_client *client, CURLcode outcome) {
    if (outcome != CURLE_OK)
        failure_set(&client->setup,
                    outcome == CURLE_OUT_OF_MEMORY ? CONVD_NO_MEMORY : CONVD_INVALID, "libcurl: %s",
                    curl_easy_strerror(outcome));
}

static bool set_address(convd_client *client, const char *url) {
    client->address = strdup(url);
    if (span_starts_with(span_of(url), UNIX_SCHEME)) {
        check_option(client, curl_easy_setopt(client->curl, CURLOPT_UNIX_SOCKET_PATH,
                                              url + strlen(UNIX_SCHEME)));
        url = "http://localhost";
    }
    bool has_scheme = strstr(url, "://") != NULL;
    if (has_scheme && strncasecmp(url, "http://", 7) != 0 && strncasecmp(url, "https://", 8) != 0)
        failure_set(&client->setup, CONVD_INVALID,
                    "the URL must be http://HOST, https://HOST or unix:PATH, but is \"%s\"", url);
    int length = (int)strlen(url);
    while (length > 0 && url[length - 1] == '/')
        length--;
    if (asprintf(&client->base_url, "%s%.*s", has_scheme ? "" : "http://", length, url) < 0)
        client->base_url = NULL;
    return client->address && client->base_url;
}

static bool set_token(convd_client *client, span token) {
    for (size_t i = 0; i < token.size; i++)
        if ((unsigned char)token.data[i] < ' ' || (unsigned char)token.data[i] > '~')
            failure_set(&client->setup, CONVD_INVALID,
                        "the token must be one line of printable ASCII");
    if (token.size == 0 || asprintf(&client->authorization, "Authorization: Bearer %.*s",
                                    (int)token.size, token.data) >= 0)
        return true;
    client->authorization = NULL;
    return false;
}

static void set_lasting_options(convd_client *client) {
    static const struct {
        CURLoption option;
        long value;
    } numbers[] = {
        {CURLOPT_NOSIGNAL, 1},           {CURLOPT_PATH_AS_IS, 1},
        {CURLOPT_TCP_KEEPALIVE, 1},      {CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS},
        {CURLOPT_BUFFERSIZE, 512 * KIB}, {CURLOPT_UPLOAD_BUFFERSIZE, 512 * KIB},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        curl_easy_setopt(client->curl, numbers[i].option, numbers[i].value);
    check_option(client,
                 curl_easy_setopt(client->curl, CURLOPT_USERAGENT, "libconvd/" CONVD_VERSION));
    /* A proxy that the environment names is there for the web, and can't reach a local daemon. */
    check_option(client, curl_easy_setopt(client->curl, CURLOPT_PROXY, ""));
}

static void start_curl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

convd_client *convd_client_create(const char *url, const char *token) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    convd_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    client->retries = DEFAULT_RETRIES;
    client->error = (convd_error){0, client->last.code, client->last.field, client->last.detail};
    client->curl = curl_easy_init();
    if (!client->curl ||
        !set_address(client, url ? url : from_environment("CONVD_URL", DEFAULT_URL)) ||
        !set_token(client,
                   span_trim(span_of(token ? token : from_environment("CONVD_TOKEN", ""))))) {
        convd_client_free(client);
        return NULL;
    }
    set_lasting_options(client);
    const char *ca_file = from_environment("CONVD_CA_FILE", NULL);
    if (ca_file)
        convd_client_set_ca_file(client, ca_file);
    return client;
}

void convd_client_free(convd_client *client) {
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    free(client->address);
    free(client->base_url);
    free(client->authorization);
    free(client);
}

const convd_error *convd_client_error(const convd_client *client) {
    return &client->error;
}

void convd_client_set_ca_file(convd_client *client, const char *path) {
    check_option(client, curl_easy_setopt(client->curl, CURLOPT_CAINFO, path));
    curl_easy_setopt(client->curl, CURLOPT_CAPATH, NULL);
}

void convd_client_set_retries(convd_client *client, int retries) {
    client->retries = retries;
}

void convd_client_set_timeout(convd_client *client, double seconds) {
    long milliseconds = seconds > 0 && seconds < 2e6 ? (long)(seconds * 1e3) + 1 : 0;
    curl_easy_setopt(client->curl, CURLOPT_TIMEOUT_MS, milliseconds);
}

void convd_client_set_progress(convd_client *client, convd_progress_callback *callback,
                               void *context) {
    client->progress = callback;
    client->progress_context = context;
}

uint64_t convd_client_clipped(const convd_client *client) {
    return client->clipped;
}

bool client_begin_call(convd_client *client) {
    client->last = client->setup;
    client->error.http_status = 0;
    client->compute_seconds = -1;
    client->clipped = 0;
    return client->last.status == CONVD_OK;
}
