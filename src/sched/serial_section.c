#include "sched/serial_section.h"

#include "base/clock.h"
#include "sched/internal.h"

/* Taking a worker slot from a busy pool costs two thread switches, and leaves a core idle
 * meanwhile. So work this short, such as planning a network, goes without. */
#define SLOTLESS_SECONDS 2e-3

static bool take_turn(void *context, error *err) {
    serial_section *self = context;
    /* Without memory for a team, the work goes on without a worker slot until the next stride. */
    if (!self->team && !(self->team = team_create(self->workers, &self->options)))
        return true;
    if (self->entered) {
        if (!team_stopped(self->team))
            team_between_tiles(self->team);
    } else if (team_still_wanted(self->team) && clock_now() - self->began > SLOTLESS_SECONDS) {
        self->entered = true;
        team_enter(self->team);
    }
    return team_check(self->team, err);
}

checkpoint *serial_section_begin(serial_section *self, pool *workers, const team_options *options) {
    *self = (serial_section){.point = {take_turn, self, 0},
                             .workers = workers,
                             .options = *options,
                             .began = clock_now()};
    return &self->point;
}

double serial_section_end(serial_section *self) {
    if (!self->team)
        return 0;
    if (self->entered)
        team_leave(self->team);
    double waited = team_timing(self->team).queue;
    team_free(self->team);
    self->team = NULL;
    return waited;
}
