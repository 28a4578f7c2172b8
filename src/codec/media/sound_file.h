/* libsndfile over memory. */
#ifndef CONVD_CODEC_MEDIA_SOUND_FILE_H
#define CONVD_CODEC_MEDIA_SOUND_FILE_H

#include <sndfile.h>

#include "codec/media/memory_file.h"

typedef struct {
    memory_file bytes;
    SF_INFO info;
    SNDFILE *sound;
    char complaint[128]; /* Why it wasn't opened. */
} sound_file;

/* `self` has its `bytes`, and for SFM_WRITE its `info`. It must stay where it is until sf_close. */
bool sound_file_open(sound_file *self, int mode);

#endif
