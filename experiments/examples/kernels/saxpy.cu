// y = a x + y, four elements at a time.
__global__ void saxpy(int n, float a, const float* __restrict__ x, float* __restrict__ y) {
    int i = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (i + 4 <= n) {
        float4 u = *reinterpret_cast<const float4*>(x + i);
        float4& v = *reinterpret_cast<float4*>(y + i);
        v = make_float4(a * u.x + v.x, a * u.y + v.y, a * u.z + v.z, a * u.w + v.w);
    } else {
        for (; i < n; i++) y[i] += a * x[i];
    }
}
