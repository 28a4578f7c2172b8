/* What the GPU back end decides without a GPU: padding splits, descriptors and the budget. */
#include "device/heap.h"
#include "device/library_conv.h"
#include "support/unit.h"

static void every_tap_meets_the_same_input_after_a_split(void **state) {
    (void)state;
    int copies = 0, cases = 0;
    for (int64_t code = 0; code < 6 * 4 * 3 * 3 * 6 * 6; code++, cases++) {
        const window_axis given = {1 + code % 6,       1 + code / 6 % 6,   1 + code / 36 % 4,
                                   1 + code / 144 % 3, 1 + code / 432 % 3, code / 1296 - 1};
        window_axis split = given;
        pad_axis copy = split_padding(&split);
        int64_t reach = (split.kernel - 1) * split.dilation + 1;
        assert_int_equal(split.in, copy.before + given.in + copy.after);
        assert_int_equal(split.pad + copy.before, given.pad);
        assert_in_range(split.pad, 0, reach - 1);
        assert_int_equal(floor_div(split.in + 2 * split.pad - reach, split.stride) + 1, given.out);
        copies += copy.before != 0 || copy.after != 0;
    }
    assert_in_range(copies, 1, cases - 1);
}

static const conv_problem grouped_1d = {
    .dtype = DTYPE_F32,
    .batch = 5,
    .groups = 2,
    .in_channels = 3,
    .out_channels = 4,
    .axis = {{1, 1, 1, 1, 1, 0}, {1, 1, 1, 1, 1, 0}, {.in = 20, 9, 3, 2, 2, 1}}};

static void one_axis_is_described_as_two(void **state) {
    (void)state;
    library_conv conv;
    assert_true(library_conv_describe(&grouped_1d, &conv));
    const library_conv expected = {.dtype = DTYPE_F32,
                                   .axes = 2,
                                   .groups = 2,
                                   .input = {5, 6, 1, 20},
                                   .weight = {8, 3, 1, 3},
                                   .output = {5, 8, 1, 9},
                                   .pad = {0, 1},
                                   .stride = {1, 2},
                                   .dilation = {1, 2}};
    assert_memory_equal(&conv, &expected, sizeof conv);
}

static void numbers_past_32_bits_are_declined(void **state) {
    (void)state;
    conv_problem huge = grouped_1d;
    library_conv conv;
    huge.axis[AXIS_W].stride = (int64_t)1 << 31;
    assert_false(library_conv_describe(&huge, &conv));
    huge = grouped_1d;
    huge.axis[AXIS_W].in = INT32_MAX - 1; /* Not once it is padded. */
    assert_false(library_conv_describe(&huge, &conv));
}

enum { UNIT = DEVICE_ALIGNMENT };
static char memory[8 * UNIT];

static void claims_are_granted_together_or_not_at_all(void **state) {
    (void)state;
    heap_open(memory, sizeof memory);
    heap_claim first[] = {{.bytes = 1}, {.bytes = 3 * UNIT + 1}};
    heap_claim second[] = {{.bytes = 2 * UNIT}, {.bytes = 2 * UNIT}};
    assert_true(heap_acquire(first, 2));
    assert_ptr_equal(first[1].address, memory + UNIT);
    assert_false(heap_acquire(second, 2));
    assert_false(heap_acquire(&(heap_claim){.bytes = SIZE_MAX}, 1));
    assert_int_equal(heap_in_use(), 5 * UNIT);
    heap_release(first, 2);
    assert_true(heap_acquire(second, 2));
    heap_release(second, 2);
    assert_int_equal(heap_in_use(), 0);
    heap_close();
}

static bool is_kept(uint64_t key) {
    heap_claim claim = {UNIT, key, .filled = false};
    assert_true(heap_acquire(&claim, 1));
    heap_release(&claim, 1);
    return claim.filled;
}

static void stored_tensors_stay_until_their_room_is_needed(void **state) {
    (void)state;
    heap_open(memory, sizeof memory);
    uint64_t key = 1;
    assert_false(is_kept(key));
    heap_claim claims[] = {{.bytes = 3 * UNIT}, {UNIT, .key = key}};
    assert_true(heap_acquire(claims, 2));
    assert_false(is_kept(key)); /* It is not filled yet. */
    heap_mark_filled(&claims[1]);
    heap_release(claims, 2);
    assert_true(is_kept(key));
    assert_false(is_kept(2));

    /* They fit only if the kept tensor moves out of the middle. */
    heap_claim whole[] = {{UNIT, .key = key}, {.bytes = 7 * UNIT}};
    assert_true(heap_acquire(whole, 2));
    assert_false(whole[0].filled);
    heap_release(whole, 2);
    heap_close();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tap_meets_the_same_input_after_a_split),
        cmocka_unit_test(one_axis_is_described_as_two),
        cmocka_unit_test(numbers_past_32_bits_are_declined),
        cmocka_unit_test(claims_are_granted_together_or_not_at_all),
        cmocka_unit_test(stored_tensors_stay_until_their_room_is_needed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
