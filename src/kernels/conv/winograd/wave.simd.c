#include "kernels/conv/winograd/wave.h"

/* A task reads whole cache lines of an image whose channels are last. */
enum { TASK_VECTORS = LINE_VECTORS > 2 ? LINE_VECTORS : 2 };

typedef struct {
    const winograd_plan *plan;
    const wave *part;
    const wave_image *images;
    const workspace *space;
} wave_job;

bool winograd_next_wave(const winograd_plan *plan, wave *current) {
    if (!current->groups.end || current->tiles.end == plan->tiles) {
        int64_t first = current->groups.end;
        current->groups = (range){first, min_i64(first + plan->wave_groups, plan->groups)};
        current->tiles.end = 0;
    }
    int64_t first = current->tiles.end;
    current->tiles =
        (range){first, min_i64(first + plan->wave_blocks * plan->block_tiles, plan->tiles)};
    return range_size(current->groups) > 0;
}

static int64_t tasks_per_block(const image_side *side) {
    return side->layers / strip_layers(side) * ceil_div(side->layer_vectors, TASK_VECTORS);
}

static int64_t image_tasks(const wave_job *job, const wave_image *image) {
    return range_size(job->part->groups) * wave_blocks(job->plan, job->part) *
           tasks_per_block(image->side);
}

static void transform_task(const void *context, int64_t task, int seat) {
    const wave_job *job = context;
    const wave_image *image = job->images;
    for (; task >= image_tasks(job, image); image++)
        task -= image_tasks(job, image);
    const image_side *side = image->side;
    int64_t pieces = ceil_div(side->layer_vectors, TASK_VECTORS);
    int64_t piece = task % tasks_per_block(side), blocks = wave_blocks(job->plan, job->part);
    int64_t block = task / tasks_per_block(side) % blocks;
    int64_t group = task / tasks_per_block(side) / blocks;
    image_block part = {.tiles = wave_block_tiles(job->plan, job->part, block),
                        .group = job->part->groups.begin + group,
                        .first_layer = piece / pieces * strip_layers(side),
                        .vectors = range_piece(piece % pieces, TASK_VECTORS, side->layer_vectors),
                        .layer_columns = side->layer_vectors,
                        .box = workspace_seat(job->space, seat)};
    part.values = planes_at(wave_planes(job->plan, image, group, block), 0,
                            part.first_layer * side->layer_vectors + part.vectors.begin, 0);
    winograd_transform_image(job->plan, side, image->image, &part);
}

void winograd_transform_wave(const winograd_plan *plan, const wave *part, const wave_image *images,
                             int image_count, const workspace *space) {
    wave_job job = {plan, part, images, space};
    int64_t tasks = 0;
    for (int i = 0; i < image_count; i++)
        tasks += image_tasks(&job, &images[i]);
    team_run(space->team, tasks, transform_task, &job);
}
