constexpr unsigned PLANES = 16;

// One explicit step of the heat equation between insulated walls. A thread walks up its column
// through a slab of planes, and keeps the points above and below in registers.
extern "C" __global__ void step_heat(float *next, const float *field, unsigned width,
                                     unsigned height, unsigned depth) {
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    const unsigned bottom = blockIdx.z * PLANES, plane = width * height;
    const unsigned left = x > 0, right = x + 1 < width;
    const unsigned front = y > 0 ? width : 0, back = y + 1 < height ? width : 0;

    unsigned at = bottom * plane + y * width + x;
    float below = field[bottom > 0 ? at - plane : at], here = field[at];
#pragma unroll 1
    for (unsigned z = bottom; z < bottom + PLANES; z++, at += plane) {
        const float above = field[z + 1 < depth ? at + plane : at];
        const float beside = field[at - left] + field[at + right] + field[at - front] + field[at + back];
        next[at] = here + 0.125f * (beside + below + above - 6 * here);
        below = here;
        here = above;
    }
}
