/* Gives a fuzz target the files named on the command line, in any build. */
#include <sys/stat.h>

#include "fuzz/fuzz.h"

static void replay(const char *path) {
    FILE *file = fopen(path, "rb");
    struct stat status;
    require(file && fstat(fileno(file), &status) == 0, "each input can be opened");
    size_t size = (size_t)status.st_size;
    uint8_t *data = malloc(size > 0 ? size : 1);
    require(data && fread(data, 1, size, file) == size, "each input can be read");
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        replay(argv[i]);
    printf("%s: %d inputs\n", argv[0], argc - 1);
    return 0;
}
