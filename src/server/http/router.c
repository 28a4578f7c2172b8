#include "server/http/router.h"

#include <string.h>

#include "base/arith.h"
#include "base/text.h"
#include "server/http/reply.h"

static const route *const route_lists[] = {job_routes, service_routes, bundle_routes,
                                           inference_routes};

typedef struct {
    span items[MAX_ARGUMENTS];
    size_t count;
} captures;

static bool match_pattern(const char *pattern, const char *path, captures *found) {
    found->count = 0;
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        pattern = strchr(pattern, '}') + 1;
        bool takes_the_rest = pattern[-2] == '.';
        size_t length = strcspn(path, takes_the_rest ? "" : "/");
        if (length == 0 || found->count == MAX_ARGUMENTS)
            return false;
        found->items[found->count++] = (span){path, length};
        path += length;
    }
    return !*path;
}

static bool answers_method(const route *row, const char *method) {
    return strcmp(row->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0;
}

static bool take_route(request *req, const route *row, const captures *found, error *err) {
    req->route = row;
    if (found->count == 0)
        return true;
    req->argument_text = strdup(req->path);
    if (!req->argument_text)
        return FAIL_OUT_OF_MEMORY(err);
    for (size_t i = 0; i < found->count; i++) {
        char *argument = req->argument_text + (found->items[i].data - req->path);
        argument[found->items[i].size] = '\0';
        req->arguments[i] = argument;
    }
    return true;
}

static void list_method(char *list, size_t capacity, const char *method) {
    size_t used = strlen(list);
    if (!strstr(list, method))
        snprintf(list + used, capacity - used, "%s%s%s", used ? ", " : "", method,
                 strcmp(method, "GET") == 0 ? ", HEAD" : "");
}

static bool refuse(request *req, error *err) {
    char allowed[64] = "";
    nearest_name search = {.given = req->path};
    captures found;
    for (size_t list = 0; list < COUNT_OF(route_lists); list++) {
        for (const route *row = route_lists[list]; row->method; row++) {
            nearest_name_offer(&search, row->pattern);
            if (match_pattern(row->pattern, req->path, &found))
                list_method(allowed, sizeof allowed, row->method);
        }
    }
    if (!allowed[0])
        return FAIL(err, ERR_NOT_FOUND, NULL, "there is no route %.200s; the nearest is %s",
                    req->path, search.best);
    reply_header(req, "Allow", "%s", allowed);
    return FAIL(err, ERR_METHOD_NOT_ALLOWED, NULL, "%.200s takes %s, but the method is %.20s",
                req->path, allowed, req->method);
}

bool router_match(request *req, error *err) {
    captures found;
    for (size_t list = 0; list < COUNT_OF(route_lists); list++)
        for (const route *row = route_lists[list]; row->method; row++)
            if (answers_method(row, req->method) && match_pattern(row->pattern, req->path, &found))
                return take_route(req, row, &found, err);
    return refuse(req, err);
}
