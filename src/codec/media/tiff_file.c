#include "codec/media/tiff_file.h"

#include <pthread.h>

#include "base/error.h"

PRINTF_LIKE(3, 0)
static void on_error(thandle_t handle, const char *module, const char *format, va_list arguments) {
    (void)module;
    tiff_file *self = handle;
    if (self && !self->complaint[0])
        vsnprintf(self->complaint, sizeof self->complaint, format, arguments);
}

/* Most are about tags. But these decoders only warn of bad data, and make up the rest. */
PRINTF_LIKE(3, 0)
static void on_warning(thandle_t handle, const char *module, const char *format,
                       va_list arguments) {
    if (module && (!strcmp(module, "JPEGLib") || !strncmp(module, "Fax", strlen("Fax"))))
        on_error(handle, module, format, arguments);
}

static void set_handlers(void) {
    TIFFSetErrorHandler(NULL);
    TIFFSetWarningHandler(NULL);
    TIFFSetErrorHandlerExt(on_error);
    TIFFSetWarningHandlerExt(on_warning);
}

static tmsize_t on_read(thandle_t bytes, void *target, tmsize_t size) {
    return (tmsize_t)memory_file_read(bytes, target, (size_t)size);
}

static tmsize_t on_write(thandle_t bytes, void *source, tmsize_t size) {
    return (tmsize_t)memory_file_write(bytes, source, (size_t)size);
}

static toff_t on_seek(thandle_t bytes, toff_t offset, int origin) {
    return (toff_t)memory_file_seek(bytes, (int64_t)offset, origin);
}

static int on_close(thandle_t bytes) {
    (void)bytes;
    return 0;
}

static toff_t on_size(thandle_t bytes) {
    return ((memory_file *)bytes)->size;
}

static int on_map(thandle_t bytes, void **data, toff_t *size) {
    *data = ((memory_file *)bytes)->data;
    *size = on_size(bytes);
    return 1;
}

static void on_unmap(thandle_t bytes, void *data, toff_t size) {
    (void)bytes, (void)data, (void)size;
}

bool tiff_file_open(tiff_file *self, const char *mode) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
    self->tiff = TIFFClientOpen("TIFF", mode, self, on_read, on_write, on_seek, on_close, on_size,
                                on_map, on_unmap);
    return self->tiff != NULL;
}

void tiff_file_close(tiff_file *self) {
    if (self->tiff)
        TIFFClose(self->tiff);
}

uint16_t tiff_sample_format(dtype type) {
    if (type == DTYPE_BF16 || type == DTYPE_BOOL)
        return 0;
    if (dtype_is_float(type))
        return SAMPLEFORMAT_IEEEFP;
    return dtype_name(type)[0] == 'u' ? SAMPLEFORMAT_UINT : SAMPLEFORMAT_INT;
}
