/* Refuses an operator that sets an option which nncc does not know, since it may change the result. A later version
 * of the schema can only add fields at the end of a table, so it is enough to know how many each table has. */
#include "frontend/tflite/importer.h"

/* By the member of the union BuiltinOptions. A table that is not listed has no known field.
 *
 * The operators read these fields, but for those that cannot change a result:
 * - types and counts that the tensors have too: out_type, num_splits, depth_multiplier and the like;
 * - asymmetric_quantize_inputs, since float activations are never rounded;
 * - pot_scale_int16, which chooses between two ways to round an int16 sum;
 * - validate_indices, and the name and attributes of a composite, whose decomposition is compiled. */
static const unsigned char known_fields[] = {
    [1] = 7,                   /* Conv2D */
    [2] = 7,                   /* DepthwiseConv2D */
    [5] = 6,                   /* Pool2D */
    [6] = 3,                   /* SVDF */
    [7] = 2,                   /* RNN */
    [8] = 6,                   /* FullyConnected */
    [9] = 1,                   /* Softmax */
    [10] = 2,                  /* Concatenation */
    [11] = 2,                  /* Add */
    [12] = 1,                  /* L2Norm */
    [13] = 4,                  /* LocalResponseNormalization */
    [14] = 5,                  /* LSTM */
    [15] = 4,                  /* ResizeBilinear */
    [17] = 1,                  /* Reshape */
    [19] = 1,                  /* SpaceToDepth */
    [21] = 1,                  /* Mul */
    [23] = 2,                  /* Gather */
    [27] = 1,                  /* Reducer */
    [28] = 2,                  /* Sub */
    [29] = 1,                  /* Div */
    [30] = 1,                  /* Squeeze */
    [31] = 3,                  /* SequenceRNN */
    [32] = 6,                  /* StridedSlice */
    [35] = 1,                  /* Split */
    [37] = 2,                  /* Cast */
    [40] = 1,                  /* ArgMax */
    [49] = 5,                  /* TransposeConv */
    [50] = 1,                  /* SparseToDense */
    [55] = 1,                  /* Shape */
    [57] = 1,                  /* ArgMin */
    [58] = 4,                  /* FakeQuant */
    [59] = 2,                  /* Pack */
    [61] = 1,                  /* OneHot */
    [64] = 2,                  /* Unpack */
    [69] = 6,                  /* BidirectionalSequenceLSTM */
    [70] = 4,                  /* BidirectionalSequenceRNN */
    [71] = 6,                  /* UnidirectionalSequenceLSTM */
    [74] = 2,                  /* ResizeNearestNeighbor */
    [75] = 1,                  /* LeakyRelu */
    [77] = 1,                  /* MirrorPad */
    [79] = 1,                  /* SplitV */
    [87] = 2,                  /* ReverseSequence */
    [92] = 2,                  /* If */
    [93] = 2,                  /* While */
    [94] = 1,                  /* DepthToSpace */
    [101] = 3,                 /* BatchMatMul */
    [102] = 2,                 /* Cumsum */
    [103] = 1,                 /* CallOnce */
    [106] = 8,                 /* Conv3D */
    [111] = 2,                 /* VarHandle */
    [115] = 1,                 /* Bucketize */
    [116] = 1,                 /* Gelu */
    [SECOND_OPTIONS + 21] = 5, /* StableHLOComposite */
};

bool check_options_known(const TfliteOperator *source, Error *err)
{
    int known = source->options_kind < COUNT_OF(known_fields) ? known_fields[source->options_kind] : 0;
    int last = source->last_option;
    if (last < known)
        return true;
    fail(err, "it sets field %d of its options, which is newer than the schema that nncc knows", last);
    return fail_note(err, "convert the model with an earlier converter, or compile the part before it with -outputs");
}
