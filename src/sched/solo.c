#include "sched/solo.h"

#include "sched/internal.h"

static bool take_turn(void *context, error *err) {
    solo *self = context;
    if (!self->crew) {
        /* Without memory for a team, the work goes on unseated until the next stride. */
        self->crew = team_create(self->workers, &self->options);
        if (!self->crew)
            return true;
        team_enter(self->crew);
    } else if (!team_stopped(self->crew)) {
        team_between_tiles(self->crew);
    }
    return team_check(self->crew, err);
}

checkpoint *solo_begin(solo *self, pool *workers, const team_options *options) {
    *self = (solo){.point = {take_turn, self, 0}, .workers = workers, .options = *options};
    return &self->point;
}

void solo_end(solo *self) {
    if (self->crew)
        team_leave(self->crew);
    team_free(self->crew);
    self->crew = NULL;
}
