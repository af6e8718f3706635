// A destructor deletes what cudaMalloc made.
#include <cstdio>

struct Image {
    unsigned char* pixels;
    Image(int size) { cudaMalloc(&pixels, size); }
    ~Image() { delete[] pixels; }  // expect: invalid-free, naming photo
};

int main() {
    Image photo(100);
    puts("made");
}
