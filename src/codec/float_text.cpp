#include "codec/float_text.h"

#include <charconv>
#include <cmath>
#include <limits>

namespace {

template <typename Float> char *shortest(char *text, char *end, Float value) {
    /* Left to choose, to_chars spells out every digit of a large integer, needed or not. */
    constexpr auto dense_integers = static_cast<Float>(1ULL << std::numeric_limits<Float>::digits);
    if (std::fabs(value) > dense_integers)
        return std::to_chars(text, end, value, std::chars_format::scientific).ptr;
    return std::to_chars(text, end, value).ptr;
}

} // namespace

bool float_text_read(const char *text, const char *end, double *value) {
    return std::from_chars(text, end, *value).ec == std::errc();
}

char *float_text_shortest_f32(char *text, char *end, float value) {
    return shortest(text, end, value);
}

char *float_text_shortest_f64(char *text, char *end, double value) {
    return shortest(text, end, value);
}

char *float_text_scientific(char *text, char *end, double value, int precision) {
    return std::to_chars(text, end, value, std::chars_format::scientific, precision).ptr;
}
