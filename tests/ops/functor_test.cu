// <redop/functors.cuh> in a kernel of the user's own. It is built as PTX for the oldest GPU, so
// this also runs the conversions that newer GPUs leave to the hardware.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <redop/functors.cuh>

#include "support/gpu.h"
#include "support/samples.h"

using oracle::Bytes;

namespace {

template <class Functor, int N>
__global__ void fold_three(const redop::pack<typename Functor::in_type, N> *in,
                           redop::pack<typename Functor::out_type, N> *out,
                           const typename Functor::args_type *args) {
    Functor op(3, args);
    auto leaf = [&](int rank) {
        return op.prepare(in[rank * blockDim.x + threadIdx.x], rank, args ? args + rank : nullptr);
    };
    out[threadIdx.x] = op.finish(op.combine(op.combine(leaf(0), leaf(1)), leaf(2)));
}

template <class Functor, int N>
void check(const oracle::Op &plain) {
    const int threads = 512;
    oracle::Op op = samples::with_args(plain, 3, 0);
    auto sources = samples::sources(op, 3, threads * N, N);
    gpu::Buffer in(3 * sources[0].size()), out(threads * N * oracle::out_size(op)),
        args(samples::packed_args(op));
    for (size_t r = 0; r < 3; r++)
        in.write(sources[r], r * sources[0].size());
    fold_three<Functor, N><<<1, threads>>>(
        reinterpret_cast<redop::pack<typename Functor::in_type, N> *>(in.data()),
        reinterpret_cast<redop::pack<typename Functor::out_type, N> *>(out.data()),
        op.args.empty() ? nullptr : reinterpret_cast<typename Functor::args_type *>(args.data()));
    gpu::check(cudaDeviceSynchronize());
    EXPECT_TRUE(oracle::matches(op, sources, out.read())) << N << " lanes";
}

TEST(Functors, GiveTheContractsBitsOnPacks) {
    using namespace redop;
    check<functor<op::avg, __nv_bfloat16>, 8>({"avg", REDOP_BF16});
    check<functor<op::sum, __half, float>, 4>({"sum", REDOP_F16, true});
    check<functor<op::premulsum, float>, 4>({"premulsum", REDOP_F32});
    check<functor<op::prod, __nv_fp8_e4m3>, 16>({"prod", REDOP_E4M3});
    check<functor<op::sum, __nv_fp8_e5m2>, 2>({"sum", REDOP_E5M2});
    check<functor<op::max, __half>, 1>({"max", REDOP_F16});
    check<functor<op::min, int8_t>, 16>({"min", REDOP_I8});
    check<functor<op::max, int16_t>, 1>({"max", REDOP_I16});
    check<functor<op::avg, long long>, 2>({"avg", REDOP_I64});
    check<functor<op::band, uint8_t>, 4>({"band", REDOP_U8});
    check<functor<op::prod, redop_c64_t>, 2>({"prod", REDOP_C64});
    check<functor<op::avg, float>, 4>({"avg", REDOP_F32});
    check<functor<op::avg, redop_c128_t>, 1>({"avg", REDOP_C128});
    check<functor<op::argmax, float>, 2>({"argmax", REDOP_F32});
}

__global__ void round_and_widen(redop::pack<float, 4> *values) {
    auto narrow = redop::cast<__half>(*values);
    narrow.lane[3] = redop_sqrt(narrow.lane[3]);
    *values = redop::cast<float>(narrow);
}

TEST(Functors, CastsAndMathTakeCudasTypes) {
    gpu::Buffer values(oracle::encode_all(REDOP_F32, {2049, 2051, 70000, 6.25}));
    round_and_widen<<<1, 1>>>(reinterpret_cast<redop::pack<float, 4> *>(values.data()));
    gpu::check(cudaDeviceSynchronize());
    EXPECT_EQ(values.read(), oracle::encode_all(REDOP_F32, {2048, 2052, INFINITY, 2.5}));
}

} // namespace
