/* Ranks the lines of a file by how close their meaning is to a query. Each is encoded at its own length, unpadded. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "encoder.h"
#include "wordpiece.h"

enum { MAX_TOKENS = ENCODER_SEQUENCE_LENGTH_MAX, WIDTH = ENCODER_LAST_HIDDEN_STATE_MAX_COUNT / MAX_TOKENS, BEST = 5 };

/* The mean of the tokens' states, scaled to length 1. */
static void embed(const Vocabulary *vocabulary, const char *text, float embedding[WIDTH])
{
    static _Alignas(64) unsigned char workspace[ENCODER_WORKSPACE_SIZE];
    static float states[ENCODER_LAST_HIDDEN_STATE_MAX_COUNT];
    int64_t ids[MAX_TOKENS];
    int64_t mask[MAX_TOKENS];
    const int64_t types[MAX_TOKENS] = {0};
    encoder_sizes sizes = {.sequence_length = tokenize(vocabulary, text, ids, MAX_TOKENS)};
    for (int i = 0; i < sizes.sequence_length; i++)
        mask[i] = 1;
    if (encoder_run(&sizes, ids, mask, types, states, NULL, workspace) != NNCC_OK) {
        fputs("search: the vocabulary is not that of the model\n", stderr);
        exit(1);
    }

    float squares = 0;
    for (int i = 0; i < WIDTH; i++) {
        embedding[i] = 0;
        for (int token = 0; token < sizes.sequence_length; token++)
            embedding[i] += states[token * WIDTH + i];
        squares += embedding[i] * embedding[i];
    }
    for (int i = 0; i < WIDTH; i++)
        embedding[i] /= sqrtf(squares);
}

typedef struct Match {
    float score; /* the cosine of the angle to the query */
    char *text;
} Match;

/* The list has room for one more than the best, which is where the worst drops out. */
static void keep_if_good(Match best[BEST + 1], Match match)
{
    int place = BEST;
    for (; place > 0 && (!best[place - 1].text || best[place - 1].score < match.score); place--)
        best[place] = best[place - 1];
    best[place] = match;
    free(best[BEST].text);
}

static FILE *open_or_exit(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        exit(1);
    }
    return file;
}

int main(int argc, char **argv)
{
    static Vocabulary vocabulary;
    if (argc != 4 || !vocabulary_read(open_or_exit(argv[1]), &vocabulary)) {
        fputs("usage: search VOCABULARY SENTENCES QUERY, where the first is the model's vocab.txt\n", stderr);
        return 2;
    }
    float query[WIDTH];
    embed(&vocabulary, argv[3], query);

    static Match best[BEST + 1];
    FILE *sentences = open_or_exit(argv[2]);
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, sentences) > 0;) {
        line[strcspn(line, "\r\n")] = '\0';
        if (!line[0])
            continue;
        float embedding[WIDTH];
        embed(&vocabulary, line, embedding);
        Match match = {0, strdup(line)};
        for (int i = 0; i < WIDTH; i++)
            match.score += query[i] * embedding[i];
        keep_if_good(best, match);
    }
    free(line);
    fclose(sentences);
    for (int i = 0; i < BEST && best[i].text; i++)
        printf("%6.3f  %s\n", best[i].score, best[i].text);
    return 0;
}
