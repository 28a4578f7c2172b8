/* From a slab of a convolution's output to the smaller convolutions that compute it. */
#include "ops/family/conv.h"

/* What an axis of a grid runs over, after the three spatial axes. The channels are of one group. */
enum { ROLE_OUT = FILTER_OUT, ROLE_IN = FILTER_IN, ROLE_GROUP, ROLE_BATCH, ROLES };
enum { GRID_RANK = AXES + 3 };

/* A range for each role. */
typedef struct {
    range of[ROLES];
} region;

static const image *written_image(const conv_step *plan, conv_pass pass) {
    return pass == PASS_FORWARD ? &plan->output : &plan->input;
}

static void grid_roles(const conv_step *plan, conv_pass pass, int roles[GRID_RANK]) {
    int count = 0;
    if (pass == PASS_WEIGHT_GRAD) {
        for (int i = 0; i < FILTER_AXES; i++) {
            if (plan->filter.order[i] == FILTER_OUT)
                roles[count++] = ROLE_GROUP;
            roles[count++] = plan->filter.order[i];
        }
        return;
    }
    bool channels_last = written_image(plan, pass)->channels_last;
    int group = image_grid_channels(channels_last);
    roles[0] = ROLE_BATCH;
    roles[group] = ROLE_GROUP;
    roles[group + 1] = pass == PASS_FORWARD ? ROLE_OUT : ROLE_IN;
    for (int axis = 0; axis < AXES; axis++)
        roles[(channels_last ? 1 : 3) + axis] = axis;
}

static region whole_region(const conv_step *plan, conv_pass pass) {
    const conv_problem *problem = &plan->problem;
    region whole = {.of = {[ROLE_OUT].end = problem->out_channels,
                           [ROLE_IN].end = problem->in_channels,
                           [ROLE_GROUP].end = problem->groups,
                           [ROLE_BATCH].end = problem->batch}};
    const int64_t *size =
        pass == PASS_WEIGHT_GRAD ? plan->filter.size : written_image(plan, pass)->size;
    for (int axis = 0; axis < AXES; axis++)
        whole.of[axis].end = size[axis];
    return whole;
}

static bool sums_over_groups(const conv_step *plan, conv_pass pass) {
    return pass == PASS_WEIGHT_GRAD && plan->filter.bare;
}

shape conv_grid(const conv_step *plan, conv_pass pass) {
    int roles[GRID_RANK];
    grid_roles(plan, pass, roles);
    region whole = whole_region(plan, pass);
    if (sums_over_groups(plan, pass))
        whole.of[ROLE_GROUP].end = 1;
    shape grid = {.rank = GRID_RANK};
    for (int axis = 0; axis < GRID_RANK; axis++)
        grid.dim[axis] = whole.of[roles[axis]].end;
    return grid;
}

static region slab_region(const conv_step *plan, conv_pass pass, const slab *of) {
    int roles[GRID_RANK];
    grid_roles(plan, pass, roles);
    region part = whole_region(plan, pass);
    for (int axis = 0; axis < GRID_RANK; axis++)
        if (roles[axis] != ROLE_GROUP || !sums_over_groups(plan, pass))
            part.of[roles[axis]] = of->box.axis[axis];
    return part;
}

image_box conv_slab_box(const conv_step *plan, const slab *of) {
    const region part = slab_region(plan, PASS_FORWARD, of);
    const int64_t each = plan->problem.out_channels;
    const range groups = part.of[ROLE_GROUP], within = part.of[ROLE_OUT];
    return (image_box){part.of[ROLE_BATCH],
                       {groups.begin * each + within.begin, (groups.end - 1) * each + within.end},
                       {part.of[AXIS_D], part.of[AXIS_H], part.of[AXIS_W]}};
}

pad_problem conv_padding(const conv_step *plan) {
    bool last = plan->input.channels_last;
    pad_problem padding = {.dtype = plan->problem.dtype, .mode = plan->mode, .rank = 2 + AXES};
    padding.axis[0].size = plan->input.batch;
    padding.axis[image_grid_channels(last)].size = plan->input.channels;
    for (int axis = 0; axis < AXES; axis++)
        padding.axis[image_grid_axis(last, axis)] = plan->padding[axis];
    return padding;
}

static bool folds(const conv_step *plan, conv_pass pass) {
    return pass == PASS_INPUT_GRAD && plan->mode != PAD_CONSTANT;
}

/* A part can narrow its input channels in only one group at a time. */
static bool splits_groups(const conv_step *plan, const region *part) {
    return range_size(part->of[ROLE_IN]) < plan->problem.in_channels;
}

int64_t conv_piece_count(const conv_step *plan, conv_pass pass, const slab *of) {
    region part = slab_region(plan, pass, of);
    int64_t count = splits_groups(plan, &part) ? range_size(part.of[ROLE_GROUP]) : 1;
    for (int axis = 0; axis < AXES && folds(plan, pass); axis++)
        if (range_size(part.of[axis]) < plan->input.size[axis])
            count *= SIDES;
    return count;
}

/* Moves a region of the input to its copies in the padded input. `index` picks a side of each axis
 * that is cut; a whole axis takes all its padding along. */
static bool move_to_copies(const conv_step *plan, region *part, int64_t index) {
    for (int axis = 0; axis < AXES; axis++) {
        range *positions = &part->of[axis];
        if (range_size(*positions) == plan->input.size[axis]) {
            positions->end = plan->problem.axis[axis].in;
            continue;
        }
        *positions =
            pad_copies(&plan->padding[axis], plan->mode, (pad_side)(index % SIDES), *positions);
        index /= SIDES;
        if (range_size(*positions) == 0)
            return false;
    }
    return true;
}

static void narrow_axis(const conv_step *plan, conv_part *part, int axis, range to) {
    const window_axis *along = &part->problem.axis[axis];
    conv_pass pass = part->problem.pass;
    if (pass == PASS_WEIGHT_GRAD)
        conv_part_taps(part, axis,
                       plan->flip ? (range){along->kernel - to.end, along->kernel - to.begin} : to);
    else if (range_size(to) < (pass == PASS_FORWARD ? along->out : along->in))
        conv_part_positions(part, axis, to);
}

static void narrow(const conv_step *plan, conv_part *part, const region *to) {
    conv_part_batch(part, to->of[ROLE_BATCH]);
    conv_part_groups(part, to->of[ROLE_GROUP]);
    if (range_size(to->of[ROLE_OUT]) < part->problem.out_channels)
        conv_part_out_channels(part, to->of[ROLE_OUT]);
    if (range_size(to->of[ROLE_IN]) < part->problem.in_channels)
        conv_part_in_channels(part, to->of[ROLE_IN]);
    for (int axis = 0; axis < AXES; axis++)
        narrow_axis(plan, part, axis, to->of[axis]);
}

/* Has the part use a dense copy of just the padded input that it touches. */
static void detach_padded(const conv_step *plan, conv_piece *piece) {
    conv_problem *problem = &piece->part.problem;
    image touched = plan->input;
    touched.batch = problem->batch;
    touched.channels = problem->groups * problem->in_channels;
    for (int axis = 0; axis < AXES; axis++)
        touched.size[axis] = problem->axis[axis].in;

    pad_problem padding = conv_padding(plan);
    shape padded = pad_padded_shape(&padding), size = image_grid(&touched);
    int64_t at[MAX_RANK];
    piece->padded = box_whole(&padded);
    box_locate(&piece->padded, piece->part.input, at);
    for (int axis = 0; axis < size.rank; axis++)
        piece->padded.axis[axis] = (range){at[axis], at[axis] + size.dim[axis]};
    problem->input = image_whole_strides(&touched);
}

bool conv_piece_at(const conv_step *plan, conv_pass pass, const slab *of, int64_t index,
                   conv_piece *out) {
    const region written = slab_region(plan, pass, of);
    region part = written;
    if (folds(plan, pass)) {
        if (!move_to_copies(plan, &part, index))
            return false;
    } else if (splits_groups(plan, &part)) {
        part.of[ROLE_GROUP].begin += index;
        part.of[ROLE_GROUP].end = part.of[ROLE_GROUP].begin + 1;
    }

    out->part = (conv_part){.problem = plan->problem};
    out->part.problem.pass = pass;
    /* Each channel's gradient of a bare filter goes to a row of its own, to be summed. */
    if (sums_over_groups(plan, pass))
        out->part.problem.weight.out_channel = out->part.problem.weight.in_channel = of->count;
    narrow(plan, &out->part, &part);
    if (!conv_stages_input(plan))
        return true;

    detach_padded(plan, out);
    out->folded = out->padded;
    for (int axis = 0; axis < AXES; axis++)
        out->folded.axis[image_grid_axis(plan->input.channels_last, axis)] = written.of[axis];
    return true;
}
