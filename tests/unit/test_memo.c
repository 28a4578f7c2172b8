#include "kernels/conv/memo.h"
#include "support/unit.h"

static const char topics[2];

/* Neighbouring numbers differ in one member only. */
static memo_question question_for(int64_t number) {
    return (memo_question){.topic = &topics[number % 2],
                           .detail = number / 2 % 2,
                           .problem.weight.axis[AXIS_W] = number / 4};
}

static void it_may_forget_but_never_confuses(void **state) {
    (void)state;
    enum { QUESTIONS = 10000, RECENT = 100 };
    for (int64_t number = 0; number < QUESTIONS; number++) {
        memo_question question = question_for(number);
        int64_t answer;
        assert_false(memo_recall(&question, &answer, sizeof answer));
        memo_keep(&question, &number, sizeof number);
    }
    int recent = 0;
    for (int64_t number = 0; number < QUESTIONS; number++) {
        memo_question question = question_for(number);
        int64_t answer;
        if (!memo_recall(&question, &answer, sizeof answer))
            continue;
        assert_int_equal(answer, number);
        recent += number >= QUESTIONS - RECENT;
    }
    assert_true(recent >= RECENT * 9 / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(it_may_forget_but_never_confuses)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
