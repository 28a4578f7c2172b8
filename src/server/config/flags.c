#include "server/config/flags.h"

#include <string.h>

#define FIELD(name) .offset = offsetof(config, name)

const flag flags[] = {
    {"listen", FLAG_TEXT, FIELD(listen), .value_name = "ADDRESS", .fallback = "127.0.0.1:2668",
     .help = "HOST:PORT, [V6]:PORT or unix:PATH. Port 0 picks a free port. Sockets that systemd "
             "passes take its place."},
    {"threads", FLAG_COUNT, FIELD(threads), .value_name = "COUNT", .most = 1024,
     .help = "Worker threads. By default, the CPUs that affinity and the cgroup quota allow."},
    {"max-body", FLAG_BYTES, FIELD(max_body), .value_name = "SIZE", .fallback = "2G",
     .help = "Largest request body, after decompression."},
    {"max-result", FLAG_BYTES, FIELD(max_result), .value_name = "SIZE", .fallback = "16G",
     .help = "Largest result, counted as raw tensor bytes."},
    {"max-flops", FLAG_NUMBER, FIELD(max_flops), .value_name = "NUMBER", .fallback = "1e14",
     .help = "Largest job, by the work of the algorithm that would run."},
    {"max-memory", FLAG_BYTES, FIELD(max_memory), .value_name = "SIZE",
     .help = "Budget for all bodies, tensors, scratch and results in flight. By default, half of "
             "the cgroup limit or of RAM."},
    {"max-queue", FLAG_COUNT, FIELD(max_queue), .value_name = "COUNT", .fallback = "1024",
     .help = "Jobs accepted and not finished."},
    {"max-connections", FLAG_COUNT, FIELD(max_connections), .value_name = "COUNT",
     .fallback = "1024", .most = 1e6,
     .help = "Open connections. The longest idle one makes way for a new one."},
    {"timeout", FLAG_SECONDS, FIELD(timeout), .value_name = "TIME", .fallback = "10m",
     .help = "Deadline of a job, from its last body byte to its last computed value. Waiting on a "
             "slow reader doesn't count."},
    {"idle-timeout", FLAG_SECONDS, FIELD(idle_timeout), .value_name = "TIME", .fallback = "60s",
     .help = "Longest wait on a client that neither sends nor reads, and for a request's headers."},
    {"min-rate", FLAG_BYTES, FIELD(min_rate), .value_name = "SIZE", .fallback = "64K",
     .may_be_zero = true,
     .help = "Least bytes a second, averaged over the idle timeout, for an upload or for a "
             "response that waits on its reader."},
    {"drain-delay", FLAG_SECONDS, FIELD(drain_delay), .value_name = "TIME", .fallback = "0",
     .may_be_zero = true,
     .help = "After SIGTERM or SIGINT, how long /readyz gives 503 while jobs are still accepted, "
             "so that balancers notice."},
    {"drain-timeout", FLAG_SECONDS, FIELD(drain_timeout), .value_name = "TIME", .fallback = "30s",
     .may_be_zero = true,
     .help = "After that, how long accepted jobs may take to finish. New ones get 503."},
    {"token-file", FLAG_TEXT, FIELD(token_file), .value_name = "PATH",
     .help = "Bearer tokens, one a line. # starts a comment. SIGHUP reloads them."},
    {"no-auth", FLAG_SWITCH, FIELD(no_auth),
     .help = "Listen beyond loopback and Unix sockets even without tokens."},
    {"tls-cert", FLAG_TEXT, FIELD(tls_cert), .value_name = "PATH",
     .help = "Serve HTTPS with this PEM certificate chain. SIGHUP reloads it and its key."},
    {"tls-key", FLAG_TEXT, FIELD(tls_key), .value_name = "PATH",
     .help = "The certificate's PEM private key."},
    {"allow-origin", FLAG_LIST, FIELD(allow_origin), .value_name = "ORIGIN,...",
     .help = "Browser origins allowed besides the daemon's own, such as https://app.example.com."},
    {"allow-host", FLAG_LIST, FIELD(allow_host), .value_name = "NAME,...",
     .help = "Host names allowed besides localhost and IP addresses. Checked only on loopback TCP "
             "without tokens."},
    {"data-dir", FLAG_TEXT, FIELD(data_dir), .value_name = "PATH|none",
     .help = "The folder where bundles persist; none keeps them in memory. By default "
             "$STATE_DIRECTORY, else $XDG_STATE_HOME/convd, else ~/.local/state/convd, made at the "
             "first PUT."},
    {"max-store", FLAG_BYTES, FIELD(max_store), .value_name = "SIZE", .may_be_zero = true,
     .help = "Budget for bundles, their packed copies included. By default, a quarter of the "
             "cgroup limit or of RAM."},
    {"isa", FLAG_CHOICE, FIELD(isa), .value_name = "generic|neon|avx2|avx512|auto",
     .fallback = "auto", .help = "Caps the vector instructions used."},
    {"device", FLAG_TEXT, FIELD(device), .value_name = "cpu|cuda|cuda:N", .fallback = "cpu",
     .help = "Where jobs run. cuda needs a build with CUDA. It is experimental, and has not yet "
             "been run on a GPU."},
    {"max-device-memory", FLAG_BYTES, FIELD(max_device_memory), .value_name = "SIZE",
     .help = "Budget for jobs and bundles on the GPU, all taken at start. By default, half of what "
             "is free."},
    {"log-format", FLAG_CHOICE, FIELD(log_format), .value_name = "text|json", .fallback = "text",
     .help = "json gives one object a line."},
    {"log-level", FLAG_CHOICE, FIELD(log_level), .value_name = "debug|info|warn|error",
     .fallback = "info",
     .help = "The least level logged. Each request is logged at info or above."},
    {"help", FLAG_ACTION, FIELD(help), .help = "Print this list and exit."},
    {"version", FLAG_ACTION, FIELD(version), .help = "Print the version and exit."},
    {0},
};

static void print_wrapped(FILE *stream, const char *text) {
    enum { WIDTH = 72 };
    while (*text) {
        size_t length = strlen(text);
        if (length > WIDTH)
            length = (size_t)((const char *)memrchr(text, ' ', WIDTH + 1) - text);
        fprintf(stream, "      %.*s\n", (int)length, text);
        text += length + (text[length] == ' ');
    }
}

void config_print_help(FILE *stream) {
    fputs("Usage: convd [FLAG]...\n"
          "\n"
          "Serves convolution, pooling, filters and ONNX models over HTTP, forward and\n"
          "backward, on tensors, images and sound.\n"
          "\n"
          "Each flag is also an environment variable: --max-body is CONVD_MAX_BODY. The\n"
          "flag wins. A SIZE takes K, M, G or T, which are powers of 1024. A TIME is in\n"
          "seconds, or takes ms, s, m or h.\n"
          "\n"
          "Flags:\n",
          stream);
    for (const flag *row = flags; row->name; row++) {
        fprintf(stream, "  --%s", row->name);
        if (row->value_name)
            fprintf(stream, " %s", row->value_name);
        if (row->fallback)
            fprintf(stream, " (default %s)", row->fallback);
        fputc('\n', stream);
        print_wrapped(stream, row->help);
    }
}
