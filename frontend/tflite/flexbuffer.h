/* A reader of the FlexBuffer maps in which custom operators have their options. Like flatbuffer.h, it trusts no offset.
 */
#ifndef NNCC_FRONTEND_TFLITE_FLEXBUFFER_H
#define NNCC_FRONTEND_TFLITE_FLEXBUFFER_H

#include "frontend/tflite/flatbuffer.h"

/* The integer, float or bool under a key of the map that the bytes hold. False if there is none, or they are damaged.
 */
bool flex_number(FlatVector bytes, const char *key, double *value);

#endif
