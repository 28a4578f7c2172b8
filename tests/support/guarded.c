#include "support/guarded.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

guarded guarded_create(size_t bytes, bool guard_start) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = size_round_up(bytes, page);
    guarded memory = {.bytes = bytes, .mapped = usable + 2 * page};
    memory.mapping = mmap(NULL, memory.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = (char *)memory.mapping + page;
    /* qemu refuses to protect an empty range. */
    if (memory.mapping == MAP_FAILED ||
        (usable > 0 && mprotect(start, usable, PROT_READ | PROT_WRITE) != 0))
        abort();
    madvise(start, usable, MADV_HUGEPAGE); /* As the daemon's buffers are, for fair timings. */
    memset(start, 0xFF, usable);
    memory.data = guard_start ? start : start + usable - bytes;
    return memory;
}

void guarded_free(guarded *memory) {
    if (memory->mapping)
        munmap(memory->mapping, memory->mapped);
    *memory = (guarded){0};
}

test_workspace test_workspace_open(pool *workers, scratch_size size) {
    team *crew = team_create(workers, &(team_options){0});
    if (!crew)
        abort();
    test_workspace opened = {guarded_create(scratch_bytes(size, team_slots(crew)), false), {0}};
    opened.space = workspace_over(opened.scratch.data, size, crew);
    team_enter(crew);
    return opened;
}

void test_workspace_close(test_workspace *opened) {
    team_leave(opened->space.team);
    team_free(opened->space.team);
    guarded_free(&opened->scratch);
}
