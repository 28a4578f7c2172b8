/* What the operator writes. The input is read as arguments, one a line, and as a token file. No
 * file or address that it names is opened. */
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "server/config/config.h"
#include "server/http/authority.h"
#include "server/http/tokens.h"

enum { MAX_ARGUMENTS = 32 };

static bool is_time(double seconds) {
    return isfinite(seconds) && seconds >= 0;
}

static void check_settings(const config *settings) {
    require(settings->threads >= 1 && settings->threads <= 1024, "the threads are in range");
    require(settings->max_body > 0 && settings->max_memory > 0 && settings->max_queue > 0 &&
                settings->max_connections > 0 && settings->max_flops > 0,
            "each limit leaves room for a job");
    require(is_time(settings->drain_delay) && is_time(settings->drain_timeout) &&
                is_time(settings->timeout) && settings->timeout > 0 && settings->idle_timeout > 0,
            "each time is a length of time");
    authority at;
    if (authority_parse(settings->listen, &at))
        require(at.host[0] && at.port <= 65535, "an address has a host, and a port in range");
    if (!origin_list_is_valid(settings->allow_origin) || !host_list_is_valid(settings->allow_host))
        require(settings->allow_origin[0] || settings->allow_host[0], "empty lists are valid");
}

static void check_arguments(char *text) {
    char *argv[MAX_ARGUMENTS + 1] = {"convd"};
    int argc = 1;
    while (argc < MAX_ARGUMENTS && text && text[0])
        argv[argc++] = strsep(&text, "\n");
    config settings;
    error err;
    if (!config_load(&settings, argc, argv, (machine_limits){2, 1 << 30}, &err))
        require(strstr(err.detail, "--"), "a bad setting is named");
    else if (!settings.help && !settings.version)
        check_settings(&settings);
}

static bool load_tokens(span contents) {
    int file = memfd_create("tokens", MFD_CLOEXEC);
    require(write(file, contents.data, contents.size) == (ssize_t)contents.size,
            "the token file can be written");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    error err;
    bool loaded = tokens_load(path, &err);
    close(file);
    return loaded;
}

static bool is_accepted(span token) {
    char *header;
    require(asprintf(&header, "Bearer %.*s", (int)token.size, token.data) > 0,
            "there is memory for a header");
    error err;
    bool accepted = tokens_check(header, &err);
    free(header);
    return accepted;
}

static void check_token_file(span contents) {
    if (!load_tokens(contents))
        return;
    require(!is_accepted(span_of("")), "an empty token is refused");
    require(!is_accepted(span_of("two\nlines")), "a token that the file can't hold is refused");
    bool is_utf16 =
        span_starts_with(contents, "\xFF\xFE") || span_starts_with(contents, "\xFE\xFF");
    span_split(&contents, '\n'); /* The first line may begin with a byte order mark. */
    span second = span_split(&contents, '\n');
    span token = span_split(&second, '\r');
    bool is_word = token.size > 0 && !is_utf16;
    for (size_t i = 0; i < token.size; i++)
        is_word &= token.data[i] > ' ' && token.data[i] != '#';
    if (is_word)
        require(is_accepted(token), "a listed token is accepted");
    tokens_clear();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    span input = size > 0 ? (span){(const char *)data, size} : span_of("");
    char *text = strndup(input.data, input.size);
    require(text, "there is memory for the input");
    check_arguments(text);
    free(text);
    check_token_file(input);
    return 0;
}
