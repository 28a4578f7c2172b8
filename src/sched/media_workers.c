#include "sched/media_workers.h"

#include "sched/internal.h"

static bool pass(void *crew, error *err) {
    if (!team_stopped(crew))
        team_between_tiles(crew);
    return team_check(crew, err);
}

static void run(void *crew, int64_t tiles, media_tile *tile, const void *task) {
    if (tiles > 0)
        team_run(crew, tiles, tile, task);
}

media_workers team_as_workers(team *crew, checkpoint *point) {
    *point = (checkpoint){pass, crew, 0};
    return (media_workers){point, run, crew};
}
