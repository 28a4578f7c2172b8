#include <libexif/exif-data.h>
#include <libexif/exif-utils.h>

#include "base/arith.h"
#include "codec/media/readers.h"

int exif_orientation(span data) {
    enum { HEADER = 6, MOST_READ = 64 << 10, LAST_ORIENTATION = 8 };
    unsigned char block[HEADER + MOST_READ] = "Exif";
    const size_t size = min_size(data.size, MOST_READ);
    memcpy(block + HEADER, data.data, size);
    ExifData *parsed = exif_data_new_from_data(block, (unsigned)(HEADER + size));
    if (!parsed)
        return -1;
    const ExifEntry *entry = exif_content_get_entry(parsed->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    const ExifByteOrder order = exif_data_get_byte_order(parsed);
    ExifLong value = 0;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        value = exif_get_short(entry->data, order);
    else if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
        value = exif_get_long(entry->data, order);
    exif_data_unref(parsed);
    return value <= LAST_ORIENTATION ? (int)value : 0;
}
