#include "wordpiece.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORD = 100 }; /* a longer one is unknown */

typedef struct Token {
    char text[MAX_WORD + 3];
    int64_t id;
} Token;

static int compare_tokens(const void *a, const void *b)
{
    return strcmp(((const Token *)a)->text, ((const Token *)b)->text);
}

/* -1 if there is no such token. */
static int64_t find(const Vocabulary *vocabulary, const char *prefix, const char *text, size_t length)
{
    Token key;
    snprintf(key.text, sizeof key.text, "%s%.*s", prefix, (int)length, text);
    for (char *c = key.text; *c && text[0] != '['; c++)
        *c = (char)tolower((unsigned char)*c);
    const Token *found = bsearch(&key, vocabulary->tokens, vocabulary->count, sizeof key, compare_tokens);
    return found ? found->id : -1;
}

bool vocabulary_read(FILE *file, Vocabulary *vocabulary)
{
    *vocabulary = (Vocabulary){0};
    char *line = NULL;
    size_t line_room = 0;
    for (size_t room = 0; getline(&line, &line_room, file) > 0; vocabulary->count++) {
        if (vocabulary->count == room) {
            room = 2 * room + 1024;
            Token *larger = realloc(vocabulary->tokens, room * sizeof(Token));
            if (!larger)
                abort();
            vocabulary->tokens = larger;
        }
        Token *token = &vocabulary->tokens[vocabulary->count];
        snprintf(token->text, sizeof token->text, "%.*s", (int)strcspn(line, "\r\n"), line);
        token->id = (int64_t)vocabulary->count;
    }
    free(line);
    if (!vocabulary->count)
        return false;
    qsort(vocabulary->tokens, vocabulary->count, sizeof(Token), compare_tokens);
    vocabulary->start = find(vocabulary, "", "[CLS]", 5);
    vocabulary->end = find(vocabulary, "", "[SEP]", 5);
    vocabulary->unknown = find(vocabulary, "", "[UNK]", 5);
    return vocabulary->start >= 0 && vocabulary->end >= 0 && vocabulary->unknown >= 0;
}

/* A mark of punctuation is a word of its own. */
static size_t word_length(const char *text)
{
    size_t length = 0;
    while (text[length] && !isspace((unsigned char)text[length]) && !ispunct((unsigned char)text[length]))
        length++;
    return length ? length : 1;
}

/* Takes the longest known piece again and again. All but the first are listed with ## in front. */
static int split_word(const Vocabulary *vocabulary, const char *word, size_t length, int64_t pieces[MAX_WORD])
{
    int count = 0;
    for (size_t done = 0, size = 0; done < length; done += size, count++) {
        for (size = length > MAX_WORD ? 0 : length - done; size > 0; size--)
            if ((pieces[count] = find(vocabulary, done ? "##" : "", word + done, size)) >= 0)
                break;
        if (size == 0) {
            pieces[0] = vocabulary->unknown;
            return 1;
        }
    }
    return count;
}

int tokenize(const Vocabulary *vocabulary, const char *text, int64_t *ids, int most)
{
    int count = 0;
    ids[count++] = vocabulary->start;
    for (; *text; text += word_length(text)) {
        int64_t pieces[MAX_WORD];
        int found = isspace((unsigned char)*text) ? 0 : split_word(vocabulary, text, word_length(text), pieces);
        for (int i = 0; i < found && count < most - 1; i++)
            ids[count++] = pieces[i];
    }
    ids[count++] = vocabulary->end;
    return count;
}
