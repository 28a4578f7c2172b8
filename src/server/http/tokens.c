#include "server/http/tokens.h"

#include <gnutls/crypto.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "codec/slice.h"
#include "codec/token_list.h"
#include "server/config/config.h"
#include "server/config/setting_file.h"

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

static bool digest_token(span token, digest *out) {
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, token.data, token.size, out->bytes) == 0;
}

static bool digest_lines(span text, token_set *set) {
    set->digests = calloc(text.size / 2 + 1, sizeof *set->digests);
    if (!set->digests)
        return false;
    for (span token; (token = token_list_next(&text)).size > 0;)
        if (!digest_token(token, &set->digests[set->count++]))
            return false;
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
    token_set fresh = {0};
    bool digested = digest_lines(span_of(text), &fresh);
    explicit_bzero(text, strlen(text));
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
    if (!digest_token(span_trim(span_of(authorization + strlen(scheme))), &given))
        return FAIL_OUT_OF_MEMORY(err);
    bool known = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < accepted.count; i++)
        known |= gnutls_memcmp(&given, &accepted.digests[i], sizeof given) == 0;
    pthread_mutex_unlock(&lock);
    return known || FAIL(err, ERR_UNAUTHORIZED, NULL, "the bearer token is not a known one");
}
