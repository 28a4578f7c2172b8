#include "codec/token_list.h"

#include <ctype.h>

#include "codec/slice.h"

static span take_line(span *rest) {
    span line = {rest->data, 0};
    while (line.size < rest->size && line.data[line.size] != '\n' && line.data[line.size] != '\r')
        line.size++;
    *rest = span_after(*rest, line.size + (line.size < rest->size));
    return line;
}

/* A '#' inside a word is part of a token. */
static span without_comment(span line) {
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] == '#' && (i == 0 || isspace((unsigned char)line.data[i - 1])))
            return (span){line.data, i};
    return line;
}

/* Unlike JSON's white space, this has the form feed too. */
static span trim(span text) {
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = span_after(text, 1);
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

span token_list_next(span *rest) {
    span token = {rest->data, 0};
    while (token.size == 0 && rest->size > 0)
        token = trim(without_comment(take_line(rest)));
    return token;
}
