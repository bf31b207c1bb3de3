/* WordPiece, the tokeniser of uncased BERT, for English. Only ASCII is lower-cased and split at punctuation, and
 * accents are kept, so other words may become the unknown token. */
#ifndef WORDPIECE_H
#define WORDPIECE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct Vocabulary {
    struct Token *tokens; /* sorted by their text */
    size_t count;
    int64_t start, end, unknown; /* the ids of [CLS], [SEP] and [UNK] */
} Vocabulary;

/* From one token a line. Returns false if a special token is missing. It lasts as long as the program. */
bool vocabulary_read(FILE *file, Vocabulary *vocabulary);
/* Writes the ids from [CLS] to [SEP], and returns their number. A text that needs more than `most` is cut short. */
int tokenize(const Vocabulary *vocabulary, const char *text, int64_t *ids, int most);

#endif
