/* Random numbers from a counter-based generator. Each is a hash of a key and of its own position, so it needs no state,
 * and is the same on every back end and at any number of threads. */
#ifndef NNCC_FRONTEND_NOISE_H
#define NNCC_FRONTEND_NOISE_H

#include "frontend/frontend.h"

typedef struct Seed {
    uint64_t number;
    bool is_argument;
} Seed;

/* What -seed says. The text may be NULL. */
bool read_seed(const char *text, Seed *seed, Error *err);

/* A key is a U64 of rank 0. This one is for a node that has no seed of its own: it follows from -seed and the name. */
Node *key_of_name(Graph *g, const ImportOptions *options, const char *name);
Node *key_of_number(Graph *g, uint64_t number);
/* Another key for each value of an integer, such as the counter of a loop. */
Node *derived_key(Graph *g, Node *key, Node *integer);

/* These two are F32 or F64. */
Node *uniform_noise(Graph *g, Node *key, Elem elem, Shape shape); /* from 0 up to 1, without 1 */
Node *normal_noise(Graph *g, Node *key, Elem elem, Shape shape);
/* I64 [rows, samples]: columns of a matrix, drawn with the probabilities softmax(row). */
Node *sample_classes(Graph *g, Node *key, Node *logits, Dim samples);

#endif
