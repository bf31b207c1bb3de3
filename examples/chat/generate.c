/* The decoding loop of a language model: generate COUNT ID... prints the COUNT likeliest tokens to follow the given
 * ones. docs/language-models.md has the commands that make chat.h and chat.o. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "chat.h"

static _Alignas(64) unsigned char state[CHAT_STATE_SIZE], workspace[CHAT_WORKSPACE_SIZE];
static int64_t mask[CHAT_TOTAL_SEQUENCE_LENGTH_MAX];
static float logits[CHAT_LOGITS_MAX_COUNT];

/* Adds tokens to the state, and leaves the logits of the one that follows them. */
static void feed(const int64_t *tokens, int64_t count)
{
    chat_sizes sizes = {.sequence_length = count, .total_sequence_length = chat_state_length(state) + count};
    int status = chat_run(&sizes, tokens, mask, logits, state, workspace);
    if (status != NNCC_OK) {
        fputs(status == NNCC_ERROR_SIZE ? "the context is full\n" : "there is no such token\n", stderr);
        exit(EXIT_FAILURE);
    }
}

static int64_t likeliest(void)
{
    int64_t best = 0;
    for (int64_t token = 1; token < CHAT_LOGITS_MAX_COUNT; token++)
        best = logits[token] > logits[best] ? token : best;
    return best;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: generate COUNT ID...\n", stderr);
        return EXIT_FAILURE;
    }
    for (int i = 0; i < CHAT_TOTAL_SEQUENCE_LENGTH_MAX; i++)
        mask[i] = 1;
    chat_reset(state);

    for (int next = 2; next < argc;) {
        int64_t piece[CHAT_SEQUENCE_LENGTH_MAX];
        int64_t count = 0;
        while (next < argc && count < CHAT_SEQUENCE_LENGTH_MAX)
            piece[count++] = strtoll(argv[next++], NULL, 10);
        feed(piece, count);
    }
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        int64_t token = likeliest();
        printf("%" PRId64 "\n", token);
        if (left > 1)
            feed(&token, 1);
    }
    return EXIT_SUCCESS;
}
