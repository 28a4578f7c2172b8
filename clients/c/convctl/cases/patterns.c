/* What the failing cases have in common. */
#include <stdlib.h>
#include <string.h>

#include "convctl/cases/report.h"
#include "convctl/process.h"

enum { MOST_PATTERNS = 3, MOST_TRAITS = 256, FEWEST_FOR_A_PLACE = 3 };

/* A condition is that a case has trait `condition`, or from `count` on, that it lacks one. */
typedef struct {
    const check_report *of;
    const char *names[MOST_TRAITS];
    size_t count;
    bool *has;       /* For each trait, for each case. */
    bool *explained; /* The failures that an earlier pattern covers. */
} trait_table;

typedef struct {
    size_t first, second; /* Conditions, which may be the same. */
    size_t failed, passed;
    double score;
} pattern;

static size_t trait_number(trait_table *self, const char *name) {
    size_t number = 0;
    while (number < self->count && strcmp(self->names[number], name) != 0)
        number++;
    if (number == self->count && number < MOST_TRAITS)
        self->names[self->count++] = name;
    return number;
}

static void read_traits(trait_table *self) {
    for (size_t i = 0; i < self->of->count; i++) {
        size_t index;
        json_t *name;
        json_array_foreach(json_object_get(self->of->cases[i].entry, "traits"), index, name) {
            size_t number =
                json_is_string(name) ? trait_number(self, json_string_value(name)) : MOST_TRAITS;
            if (number < MOST_TRAITS)
                self->has[number * self->of->count + i] = true;
        }
    }
}

static bool meets(const trait_table *self, size_t condition, size_t number) {
    bool is_lack = condition >= self->count;
    return self->has[(condition - (is_lack ? self->count : 0)) * self->of->count + number] !=
           is_lack;
}

static bool covers(const trait_table *self, const pattern *rule, size_t number) {
    return !self->explained[number] && meets(self, rule->first, number) &&
           meets(self, rule->second, number);
}

/* The F-score, less a little for a second condition or a lack, so that neither wins by chance. */
static pattern rate(const trait_table *self, size_t first, size_t second, size_t left) {
    pattern rule = {.first = first, .second = second};
    for (size_t i = 0; i < self->of->count; i++)
        if (covers(self, &rule, i))
            ++*(self->of->cases[i].fault ? &rule.failed : &rule.passed);
    double hits = (double)rule.failed, misses = (double)(left - rule.failed);
    /* A case may have a bug's trait and pass by luck, but can't fail without it. */
    rule.score = hits / (hits + 0.7 * misses + 0.3 * (double)rule.passed) -
                 0.04 * (first != second) - 0.01 * (second >= self->count);
    return rule;
}

static bool stands_out(const trait_table *self, pattern rule, size_t left) {
    double passing = (double)(self->of->count - self->of->failures);
    return (double)rule.failed / (double)left > (double)rule.passed / passing + 0.1;
}

static pattern best_pattern(const trait_table *self, size_t left) {
    pattern best = {0};
    for (size_t first = 0; first < 2 * self->count; first++) {
        for (size_t second = first; second < 2 * self->count; second++) {
            pattern rule = rate(self, first, second, left);
            if (rule.score > best.score && stands_out(self, rule, left))
                best = rule;
        }
    }
    return best;
}

static json_t *pattern_json(const trait_table *self, pattern rule) {
    json_t *lists[] = {allocated(json_array()), allocated(json_array())};
    size_t conditions[] = {rule.first, rule.second};
    for (int i = 0; i < (rule.first == rule.second ? 1 : 2); i++)
        json_array_append_new(lists[conditions[i] / self->count],
                              json_string(self->names[conditions[i] % self->count]));
    return json_pack("{so so sI sI}", "with", lists[0], "without", lists[1], "failed",
                     (json_int_t)rule.failed, "passed", (json_int_t)rule.passed);
}

json_t *find_patterns(const check_report *of) {
    trait_table table = {.of = of,
                         .has = zeroed(of->count, MOST_TRAITS),
                         .explained = zeroed(of->count, sizeof(bool))};
    read_traits(&table);
    json_t *patterns = allocated(json_array());
    size_t left = of->failures < of->count ? of->failures : 0;
    while (left > 0 && json_array_size(patterns) < MOST_PATTERNS) {
        pattern rule = best_pattern(&table, left);
        if (rule.failed == 0)
            break;
        json_array_append_new(patterns, pattern_json(&table, rule));
        for (size_t i = 0; i < of->count; i++)
            table.explained[i] |= of->cases[i].fault && covers(&table, &rule, i);
        left -= rule.failed;
    }
    free(table.has);
    free(table.explained);
    return patterns;
}

/* An axis of size 1 says nothing. */
static bool all_lie_at(const check_report *of, const tensor_info *output, int axis, bool is_last) {
    size_t witnesses = 0;
    for (const checked_case *each = of->cases; each < of->cases + of->count; each++) {
        for (const verdict *found = each->verdicts; found < each->verdicts + each->verdict_count;
             found++) {
            if (found->failures == 0 || strcmp(found->output.name, output->name) != 0)
                continue;
            int64_t last = found->output.shape.dim[axis] - 1;
            if (is_last ? found->low.dim[axis] != last : found->high.dim[axis] != 0)
                return false;
            witnesses += last > 0;
        }
    }
    return witnesses >= FEWEST_FOR_A_PLACE;
}

json_t *find_places(const check_report *of) {
    json_t *places = allocated(json_array());
    for (size_t i = 0; of->smallest && i < of->smallest->verdict_count; i++) {
        const tensor_info *output = &of->smallest->verdicts[i].output;
        for (int end = 0; end < 2 * output->shape.rank; end++)
            if (all_lie_at(of, output, end / 2, end % 2))
                json_array_append_new(places,
                                      json_pack("{ss si ss}", "output", output->name, "axis",
                                                end / 2, "index", end % 2 ? "last" : "first"));
    }
    return places;
}
