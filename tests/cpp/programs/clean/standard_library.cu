// Containers, streams, exceptions, threads and random numbers, as an ordinary program has them.
#include <algorithm>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <vector>

__global__ void add(int* total, int amount) { atomicAdd(total, amount); }

int main() {
    std::ios::sync_with_stdio(false);
    int* raw;
    cudaMalloc(&raw, sizeof(int));
    std::unique_ptr<int, cudaError_t (*)(void*)> total(raw, cudaFree);
    cudaMemset(raw, 0, sizeof(int));
    std::vector<std::thread> threads;
    for (int n = 1; n <= 4; n++) threads.emplace_back([=] { add<<<2, 8>>>(raw, n); });
    for (auto& thread : threads) thread.join();
    int result;
    cudaMemcpy(&result, raw, sizeof result, cudaMemcpyDeviceToHost);
    std::map<int, std::string> words;
    for (int n = 0; n < 100000; n++) words[rand() % 1000] += 'x';
    try {
        throw std::runtime_error("caught");
    } catch (const std::exception& error) {
        std::ostringstream text;
        text << std::setw(6) << result << ' ' << words[7].size() << ' ' << error.what();
        std::cout << text.str() << '\n';
    }
}
