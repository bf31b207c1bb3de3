/* Says phonemes with a Piper voice: speak PHONEMES FILE.wav [SEED]
 *
 * The phonemes are in the International Phonetic Alphabet, as `espeak-ng -q --ipa TEXT` prints them. The length of the
 * text varies from run to run, and the model decides that of the sound. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "settings.h"
#include "voice.h"

static const struct {
    const char *text;
    int id;
} phonemes[] = PHONEMES;

static _Alignas(64) unsigned char workspace[VOICE_WORKSPACE_SIZE];
static float samples[VOICE_OUTPUT_MAX_COUNT];
static int64_t ids[VOICE_PHONEMES_MAX];
static int64_t id_count;

/* Returns what is wrong with the text, or NULL. */
static const char *add_phoneme(const char **text)
{
    for (size_t i = 0; i < sizeof phonemes / sizeof *phonemes; i++) {
        size_t length = strlen(phonemes[i].text);
        if (strncmp(*text, phonemes[i].text, length) != 0)
            continue;
        if (id_count == VOICE_PHONEMES_MAX)
            return "the text is too long";
        ids[id_count++] = phonemes[i].id;
        *text += length;
        return NULL;
    }
    return "the voice lacks a phoneme";
}

static const char *add_mark(const char *mark)
{
    return add_phoneme(&mark);
}

/* A voice was trained on a blank after each phoneme, between marks for the start and the end. */
static const char *read_phonemes(const char **text)
{
    const char *problem = add_mark("^");
    while (!problem && !(problem = add_mark("_")) && **text)
        problem = add_phoneme(text);
    return problem ? problem : add_mark("$");
}

static void put_little_endian(FILE *out, uint32_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        fputc((int)(value >> 8 * i & 0xff), out);
}

/* One channel of 16 bits. */
static int write_wav(const char *path, uint32_t count)
{
    FILE *out = fopen(path, "wb");
    if (!out)
        return 0;
    fputs("RIFF", out);
    put_little_endian(out, 36 + 2 * count, 4);
    fputs("WAVEfmt ", out);
    put_little_endian(out, 16, 4); /* the size of the format */
    put_little_endian(out, 1, 2);  /* PCM */
    put_little_endian(out, 1, 2);  /* channels */
    put_little_endian(out, SAMPLE_RATE, 4);
    put_little_endian(out, 2 * SAMPLE_RATE, 4); /* bytes in a second */
    put_little_endian(out, 2, 2);               /* and in a sample */
    put_little_endian(out, 16, 2);
    fputs("data", out);
    put_little_endian(out, 2 * count, 4);
    for (uint32_t i = 0; i < count; i++)
        put_little_endian(out, (uint32_t)lrintf(INT16_MAX * fmaxf(-1, fminf(samples[i], 1))), 2);
    int failed = ferror(out);
    return fclose(out) == 0 && !failed;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fputs("usage: speak PHONEMES FILE.wav [SEED]\n", stderr);
        return 2;
    }
    const char *text = argv[1];
    const char *problem = read_phonemes(&text);
    if (problem) {
        fprintf(stderr, "speak: %s, at '%s'\n", problem, text);
        return 1;
    }

    const float scales[] = SCALES;
    uint64_t seed = argc == 4 ? strtoull(argv[3], NULL, 10) : 0;
    int64_t shape[VOICE_OUTPUT_RANK];
    int status =
        voice_run(&(voice_sizes){.phonemes = id_count}, ids, &id_count, scales, samples, shape, seed, workspace);
    if (status != NNCC_OK) {
        fputs(status == NNCC_ERROR_SIZE ? "speak: the sound is too long\n" : "speak: the run failed\n", stderr);
        return 1;
    }
    int64_t count = shape[VOICE_OUTPUT_RANK - 1];
    if (!write_wav(argv[2], (uint32_t)count)) {
        perror(argv[2]);
        return 1;
    }
    printf("%.2f seconds\n", (double)count / SAMPLE_RATE);
    return 0;
}
