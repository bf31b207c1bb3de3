#include "backend/kernels/kernels.h"
bool generate_product(Job *job)
{
    (void)job;
    return false;
}
