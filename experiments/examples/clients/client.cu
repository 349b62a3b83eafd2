// Runs one kernel in a partition of `fgpu serve`, in both ways that there are: as PTX on colored
// buffers, and with <<<...>>> on ordinary memory. From the checkout, with a server running:
//
//     cargo build --release -p fgpu-client
//     cu="-arch=native -Ibackend-cuda/c/include experiments/examples/clients/client.cu"
//     nvcc $cu -Ltarget/release -lfgpu_client -o target/client
//     nvcc $cu -ptx -o target/client.ptx
//     LD_LIBRARY_PATH=target/release target/client target/client.ptx

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

#include <fgpu.h>

__global__ void scale(float* values, float factor, int count) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) values[index] *= factor;
}

constexpr int COUNT = 1 << 20, THREADS = 256, BLOCKS = COUNT / THREADS;
constexpr size_t BYTES = COUNT * sizeof(float);

static void require(bool holds, const char* cause) {
    if (holds) return;
    std::fprintf(stderr, "error: %s\n", cause);
    std::exit(1);
}

static void check(int status) { require(status == 0, fgpu_error()); }
static void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

static void on_colored_memory(fgpu_stream stream, const char* ptx, std::vector<float>& values) {
    fgpu_module module;
    fgpu_kernel kernel;
    fgpu_buffer buffer;
    check(fgpu_load(ptx, &module));
    check(fgpu_find_kernel(module, "scale", &kernel));
    check(fgpu_allocate(BYTES, &buffer));

    const fgpu_shape shape = {{BLOCKS, 1, 1}, {THREADS, 1, 1}, 0};
    const fgpu_arg args[] = {fgpu_buffer_arg(buffer), fgpu_real_arg(2), fgpu_integer_arg(COUNT)};
    check(fgpu_write(stream, buffer, values.data(), BYTES));
    check(fgpu_launch(stream, kernel, &shape, args, 3));
    check(fgpu_read(stream, values.data(), buffer, BYTES));
    check(fgpu_free(buffer));
}

static void on_ordinary_memory(fgpu_stream stream, std::vector<float>& values) {
    void* handle;
    check(fgpu_driver_stream(stream, &handle));
    const auto queue = static_cast<cudaStream_t>(handle);

    float* buffer;
    check(cudaMalloc(&buffer, BYTES));
    check(cudaMemcpyAsync(buffer, values.data(), BYTES, cudaMemcpyDefault, queue));
    scale<<<BLOCKS, THREADS, 0, queue>>>(buffer, 3, COUNT);
    check(cudaMemcpyAsync(values.data(), buffer, BYTES, cudaMemcpyDefault, queue));
    check(cudaStreamSynchronize(queue));
    check(cudaFree(buffer));
}

int main(int count, char** words) {
    require(count == 2, "give the path of this file's PTX");
    std::ostringstream ptx;
    require(bool(ptx << std::ifstream(words[1]).rdbuf()), "the PTX cannot be read");

    fgpu_stream stream;
    uint64_t sms;
    check(fgpu_join(nullptr, FGPU_ANY_PARTITION, 0));
    check(fgpu_describe(FGPU_SM_COUNT, &sms));
    check(fgpu_create_stream(&stream));

    std::vector<float> values(COUNT);
    for (int index = 0; index < COUNT; index++) values[index] = index;
    on_colored_memory(stream, ptx.str().c_str(), values);
    on_ordinary_memory(stream, values);
    check(fgpu_leave());

    for (int index = 0; index < COUNT; index++) require(values[index] == 6 * index, "a value is wrong");
    std::printf("The values are right, on %d SMs.\n", int(sms));
}
