/* The files that a command reads. No output may replace one, and each action may read it again, even from a pipe. */
#ifndef NNCC_TOOLS_DRIVER_SOURCES_H
#define NNCC_TOOLS_DRIVER_SOURCES_H

#include "tools/driver/compile.h"
#include "tools/driver/output.h"

/* Does nothing unless the path is a pipe that this process has inherited. */
bool make_rereadable(const char *path, Error *err);
/* The path may be NULL, or name no file. */
bool add_source(Outputs *outputs, const char *path, Error *err);
/* The model, its profile and the files of -input-value. The importer adds the external data. */
bool add_model_sources(Outputs *outputs, const CompileOptions *options, Error *err);

#endif
