#include "server/http/tokens.h"

#include <gnutls/crypto.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "server/config/config.h"
#include "server/config/setting_file.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define WHITE_SPACE " \t\r\n\v\f"

/* Only digests are kept and compared, so timing tells nothing of a token, not even its length. */
typedef struct {
    unsigned char bytes[32];
} digest;

typedef struct {
    digest *digests;
    size_t count;
} token_set;

static token_set accepted;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Leaves out the white space around the token. */
static bool digest_token(const char *token, digest *out) {
    token += strspn(token, WHITE_SPACE);
    size_t length = strlen(token);
    while (length > 0 && strchr(WHITE_SPACE, token[length - 1]))
        length--;
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, token, length, out->bytes) == 0;
}

/* A '#' inside a word is part of a token. */
static void cut_comment(char *line) {
    for (char *mark = line; (mark = strchr(mark, '#')); mark++) {
        if (mark == line || strchr(WHITE_SPACE, mark[-1])) {
            *mark = '\0';
            return;
        }
    }
}

static bool digest_lines(char *text, token_set *set) {
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    set->digests = calloc(strlen(text) / 2 + 1, sizeof *set->digests);
    if (!set->digests)
        return false;
    for (char *line; (line = strsep(&text, "\r\n"));) {
        cut_comment(line);
        if (line[strspn(line, WHITE_SPACE)] && !digest_token(line, &set->digests[set->count++]))
            return false;
    }
    return true;
}

static void replace(token_set fresh) {
    pthread_mutex_lock(&lock);
    free(accepted.digests);
    accepted = fresh;
    pthread_mutex_unlock(&lock);
}

bool tokens_load(const char *path, error *err) {
    char *text = setting_file_read("--token-file", path, err);
    if (!text)
        return false;
    size_t size = strlen(text);
    token_set fresh = {0};
    bool digested = digest_lines(text, &fresh);
    explicit_bzero(text, size);
    free(text);
    if (!digested || fresh.count == 0) {
        free(fresh.digests);
        return FAIL_SETTING(err, "--token-file %s: %s", path,
                            digested ? "the file holds no token" : "out of memory");
    }
    replace(fresh);
    return true;
}

void tokens_clear(void) {
    replace((token_set){0});
}

bool tokens_check(const char *authorization, error *err) {
    static const char scheme[] = "Bearer ";
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return FAIL(err, ERR_UNAUTHORIZED, NULL,
                    "this route needs the header 'Authorization: Bearer TOKEN', but none came");
    digest given;
    if (!digest_token(authorization + strlen(scheme), &given))
        return FAIL_OUT_OF_MEMORY(err);
    bool known = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < accepted.count; i++)
        known |= gnutls_memcmp(&given, &accepted.digests[i], sizeof given) == 0;
    pthread_mutex_unlock(&lock);
    return known || FAIL(err, ERR_UNAUTHORIZED, NULL, "the bearer token is not a known one");
}
