/* A job with files, as multipart/form-data. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "library/job.h"

enum { FRAME_ROOM = 160 };

static span framed(char **end, int size) {
    *end += size;
    return (span){*end - size, (size_t)size};
}

/* As a .txt, a file that is of no other kind is read as a text matrix. */
static span part_head(char **end, const char *boundary, const char *name) {
    return framed(end, sprintf(*end,
                               "%s--%s\r\nContent-Disposition: form-data; name=\"%s\"; "
                               "filename=\"file.txt\"\r\n\r\n",
                               *name ? "\r\n" : "", boundary, name));
}

bool job_body_add_files(job_body *body, const convd_job *job, failure *fault) {
    if (job->file_count == 0)
        return true;
    /* So random a boundary is in no part, even one that was made to hold it. */
    unsigned long long random[2];
    if (getentropy(random, sizeof random) != 0)
        return FAILURE(fault, CONVD_TRANSPORT, "the system gives no random bytes for a form");
    char boundary[2 * sizeof random + 1];
    snprintf(boundary, sizeof boundary, "%016llx%016llx", random[0], random[1]);
    size_t room = 3 * FRAME_ROOM;
    for (size_t i = 0; i < job->file_count; i++)
        room += FRAME_ROOM + strlen(job->files[i].name);
    char *end = body->framing = malloc(room);
    span *pieces = calloc(body->piece_count + 2 * job->file_count + 2, sizeof *pieces);
    if (!end || !pieces) {
        free(pieces);
        return FAILURE_NO_MEMORY(fault);
    }
    body->content_type = end;
    end += sprintf(end, "multipart/form-data; boundary=%s", boundary) + 1;
    span *next = pieces;
    if (job->count > 0 || json_object_size(job->metadata) > 0) {
        *next++ = part_head(&end, boundary, "");
        next = mempcpy(next, body->pieces, body->piece_count * sizeof *pieces);
    }
    for (size_t i = 0; i < job->file_count; i++) {
        *next++ = part_head(&end, boundary, job->files[i].name);
        *next++ = job->files[i].bytes;
    }
    *next++ = framed(&end, sprintf(end, "\r\n--%s--\r\n", boundary));
    free(body->pieces);
    body->pieces = pieces;
    body->piece_count = (size_t)(next - pieces);
    return true;
}
