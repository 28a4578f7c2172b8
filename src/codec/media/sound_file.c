#include "codec/media/sound_file.h"

#include <pthread.h>

static sf_count_t on_size(void *bytes) {
    return (sf_count_t)((memory_file *)bytes)->size;
}

static sf_count_t on_seek(sf_count_t offset, int origin, void *bytes) {
    return memory_file_seek(bytes, offset, origin);
}

static sf_count_t on_read(void *target, sf_count_t size, void *bytes) {
    return (sf_count_t)memory_file_read(bytes, target, (size_t)size);
}

static sf_count_t on_write(const void *source, sf_count_t size, void *bytes) {
    return (sf_count_t)memory_file_write(bytes, source, (size_t)size);
}

static sf_count_t on_tell(void *bytes) {
    return (sf_count_t)((memory_file *)bytes)->position;
}

bool sound_file_open(sound_file *self, int mode) {
    /* The library keeps the reason for a failure here in a global. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    SF_VIRTUAL_IO calls = {on_size, on_seek, on_read, on_write, on_tell};
    pthread_mutex_lock(&lock);
    self->sound = sf_open_virtual(&calls, mode, &self->info, &self->bytes);
    if (!self->sound)
        snprintf(self->complaint, sizeof self->complaint, "%s", sf_strerror(NULL));
    pthread_mutex_unlock(&lock);
    return self->sound != NULL;
}
