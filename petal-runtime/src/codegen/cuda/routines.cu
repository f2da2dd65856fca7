// The device functions of sorts, scans and scatters. Each takes the words of its frame.

// The elements that one thread holds, and that one block holds.
const int CHUNK = 8, TILE = 256 * CHUNK;

INLINE i64 thread_number() { return (i64)blockIdx.x * 256 + threadIdx.x; }

// Integers are unsigned here, and the `1u` keeps small ones from being multiplied as signed.
struct Sum {
    template <class T> static INLINE T of(T a, T b) { return a + b; }
};
struct Product {
    template <class T> static INLINE T of(T a, T b) { return 1u * a * b; }
};

// ---- Sorting ----

template <class K> struct Bare {
    K key;
    static INLINE Bare of(K key, K, u32) { return {key}; }
};
// All NaNs get the least key that one has, so that they tie.
template <class K> struct __align__(2 * sizeof(K)) Placed {
    K key;
    u32 place;
    static INLINE Placed of(K key, K least_nan, u32 place) { return {least(key, least_nan), place}; }
};

// Unsigned keys in the order of the numbers. `NANS` counts the NaNs of each sign, and taking it
// away carries the negative ones round to the top.
template <class K, bool IS_SIGNED, K NANS> struct Coding {
    typedef K Key;
    static const K SIGN = IS_SIGNED ? (K)1 << (8 * sizeof(K) - 1) : 0;
    static const K LEAST_NAN = NANS ? (K)0 - 2 * NANS : ~(K)0;
    static INLINE K encode(K bits) { return (NANS && bits & SIGN ? ~bits : bits ^ SIGN) - NANS; }
    static INLINE K decode(K key) {
        key += NANS;
        return NANS && !(key & SIGN) ? ~key : key ^ SIGN;
    }
};

// A tile in shared memory, with gaps so that the threads' chunks start in different banks.
template <class Item> struct Tile {
    INLINE Item& operator[](int place) const { return ((Item*)shared)[place + place / CHUNK]; }
};

// How many of the first `count` merged items come from the first run, which wins ties.
template <class Items> INLINE int merge_path(Items items, int a, int a_len, int b_len, int count) {
    int low = greatest(0, count - b_len), high = least(count, a_len);
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (items[a + middle].key <= items[a + a_len + (count - 1 - middle)].key) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Every thread merges one chunk, after `skipped` items, of two adjoining runs of the tile.
template <class Item> INLINE void merge_chunks(int start, int a_len, int b_len, int skipped) {
    Tile<Item> tile;
    int a_end = start + a_len, b_end = a_end + b_len;
    skipped = least(skipped, a_len + b_len);
    int taken = merge_path(tile, start, a_len, b_len, skipped);
    int a = start + taken, b = a_end + skipped - taken;
    Item first = tile[least(a, b_end - 1)], second = tile[least(b, b_end - 1)], merged[CHUNK];
#pragma unroll
    for (int k = 0; k < CHUNK; k++) {
        bool is_first = b >= b_end || (a < a_end && first.key <= second.key);
        merged[k] = is_first ? first : second;
        Item next = tile[least(is_first ? ++a : ++b, b_end - 1)];
        if (is_first) first = next;
        else second = next;
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < CHUNK; k++) tile[threadIdx.x * CHUNK + k] = merged[k];
    __syncthreads();
}

// The arguments of a pass of a sort. A row is sorted, or is to be, in runs of a power of two.
struct Sorting {
    i64 from, to, paths;
    u32 rows, len, run;
    INLINE Sorting(const i64* w) : from(w[0]), to(w[1]), paths(w[5]), rows(w[2]), len(w[3]), run(w[4]) {}
};

// Turns numbers into items, and sorts each run. A tile holds whole runs, padded with the last key.
template <class Code, class Item> INLINE void sort_tiles(const i64* w) {
    typedef typename Code::Key K;
    Sorting it(w);
    Tile<Item> tile;
    const int thread = threadIdx.x, run = it.run;
    const u32 runs = (it.len + run - 1) / run, first = blockIdx.x * (TILE / run);
    int offsets[CHUNK];
#pragma unroll
    for (int k = 0; k < CHUNK; k++) {
        u32 slot = k * 256 + thread, number = first + slot / run, row = number / runs;
        u32 place = (number - row * runs) * run + (slot & (run - 1));
        offsets[k] = row < it.rows && place < it.len ? (int)(row * it.len + place) : -1;
        K key = offsets[k] < 0 ? ~(K)0 : Code::encode(at<const K>(it.from)[offsets[k]]);
        tile[slot] = Item::of(key, Code::LEAST_NAN, place);
    }
    __syncthreads();
    Item own[CHUNK];
#pragma unroll
    for (int k = 0; k < CHUNK; k++) own[k] = tile[thread * CHUNK + k];
#pragma unroll
    for (int round = 0; round < CHUNK; round++) {
#pragma unroll
        for (int k = round & 1; k + 1 < CHUNK; k += 2) {
            Item left = own[k], right = own[k + 1];
            if (right.key < left.key) own[k] = right, own[k + 1] = left;
        }
    }
#pragma unroll
    for (int k = 0; k < CHUNK; k++) tile[thread * CHUNK + k] = own[k];
    __syncthreads();
    for (int width = CHUNK; width < run; width *= 2) {
        int skipped = thread * CHUNK & (2 * width - 1);
        merge_chunks<Item>(thread * CHUNK - skipped, width, width, skipped);
    }
#pragma unroll
    for (int k = 0; k < CHUNK; k++) {
        if (offsets[k] >= 0) at<Item>(it.to)[offsets[k]] = tile[k * 256 + thread];
    }
}

// The two runs from which a tile of merged items comes, and how many items precede it.
struct Pair {
    int start, a_len, b_len, skipped;
    INLINE Pair(const Sorting& it, u32 tile) {
        u32 tiles = (it.len + TILE - 1) / TILE, row = tile / tiles, place = (tile - row * tiles) * TILE;
        skipped = place & (2 * it.run - 1);
        start = row * it.len + place - skipped;
        a_len = least(it.run, it.len - (place - skipped));
        b_len = least(it.run, it.len - (place - skipped) - a_len);
    }
};

template <class Code, class Item> INLINE void find_paths(const i64* w) {
    Sorting it(w);
    i64 tile = thread_number();
    if (tile >= (i64)it.rows * ((it.len + TILE - 1) / TILE)) return;
    Pair pair(it, tile);
    at<int>(it.paths)[tile] = merge_path(at<const Item>(it.from), pair.start, pair.a_len, pair.b_len, pair.skipped);
}

template <class Code, class Item> INLINE void merge(const i64* w) {
    Sorting it(w);
    Tile<Item> tile;
    Pair pair(it, blockIdx.x);
    const int thread = threadIdx.x, left = pair.a_len + pair.b_len - pair.skipped;
    const int* path = at<const int>(it.paths) + blockIdx.x;
    const int count = least(left, (int)TILE), a = path[0], a_len = (left > TILE ? path[1] : pair.a_len) - a;
    const int b = pair.a_len + pair.skipped - a;
    Item loaded[CHUNK];
#pragma unroll
    for (int k = 0; k < CHUNK; k++) {
        int slot = least(k * 256 + thread, count - 1);
        loaded[k] = at<const Item>(it.from)[pair.start + (slot < a_len ? a + slot : b + (slot - a_len))];
    }
#pragma unroll
    for (int k = 0; k < CHUNK; k++) tile[k * 256 + thread] = loaded[k];
    __syncthreads();
    merge_chunks<Item>(0, a_len, count - a_len, thread * CHUNK);
#pragma unroll
    for (int k = 0; k < CHUNK; k++) {
        int slot = k * 256 + thread;
        if (slot < count) at<Item>(it.to)[pair.start + pair.skipped + slot] = tile[slot];
    }
}

template <class Code, class K> INLINE K unpacked(Bare<K> item, const i64*) { return Code::decode(item.key); }
template <class Code, class K> INLINE u64 unpacked(Placed<K> item, const i64* w) {
    return (u64)w[3] + item.place * (u64)w[4];
}

// Items, the numbers or indices that they stand for, their count, the first index and the stride.
template <class Code, class Item> INLINE void unpack(const i64* w) {
    i64 number = thread_number();
    if (number >= w[2]) return;
    auto value = unpacked<Code>(at<const Item>(w[0])[number], w);
    at<decltype(value)>(w[1])[number] = value;
}

// ---- Scans and scatters ----

// A thread's chunk of the middle axis of an array. Words 3 to 5 are the three dims.
struct Chunk {
    i64 number, len, inner, place, line;
    bool exists;
    INLINE Chunk(const i64* w) : number(thread_number()), len(w[4]), inner(w[5]) {
        i64 chunks = (len + CHUNK - 1) / CHUNK, row = number / inner, outer = row / chunks;
        place = (row - outer * chunks) * CHUNK;
        line = outer * len * inner + (number - row * inner);
        exists = outer < w[3];
    }
    // The elements, in the order of the items if there are any. The last repeats past the end.
    template <class T> INLINE void read(const T* from, const Placed<u32>* order, T* values) const {
#pragma unroll
        for (int k = 0; k < CHUNK; k++) {
            i64 source = least(place + k, len - 1);
            values[k] = from[line + (order ? order[source].place : source) * inner];
        }
    }
};

// An array, the totals of its chunks, and null or the items that give its order.
template <class T, class Op> INLINE void totals(const i64* w) {
    Chunk chunk(w);
    if (!chunk.exists) return;
    T values[CHUNK];
    chunk.read(at<const T>(w[0]), w[2] ? at<const Placed<u32>>(w[2]) : nullptr, values);
    T total = values[0];
#pragma unroll
    for (int k = 1; k < CHUNK; k++) {
        if (chunk.place + k < chunk.len) total = Op::of(total, values[k]);
    }
    at<T>(w[1])[chunk.number] = total;
}

// An array, its running folds, which may replace it, and the running folds of its chunks' totals.
template <class T, class Op> INLINE void scan(const i64* w) {
    Chunk chunk(w);
    if (!chunk.exists) return;
    T values[CHUNK];
    chunk.read(at<const T>(w[0]), nullptr, values);
#pragma unroll
    for (int k = 1; k < CHUNK; k++) values[k] = Op::of(values[k - 1], values[k]);
    if (chunk.place) {
        const T carry = at<const T>(w[2])[chunk.number - chunk.inner];
#pragma unroll
        for (int k = 0; k < CHUNK; k++) values[k] = Op::of(carry, values[k]);
    }
#pragma unroll
    for (int k = 0; k < CHUNK; k++) {
        i64 place = chunk.place + k;
        if (place < chunk.len) at<T>(w[1])[chunk.line + place * chunk.inner] = values[k];
    }
}

// Keys, their positions, their count, the range's first member, stride and length, and the flag.
template <class K> INLINE void locate(const i64* w) {
    i64 number = thread_number();
    if (number >= w[2]) return;
    K key = at<const K>(w[0])[number];
    u64 distance = (u64)(i64)key - (u64)w[3], position = distance / (u64)w[4];
    bool is_member = (key < 1) == ((i64)key < 1) && (i64)key >= w[3] && position < (u64)w[5]
        && position * (u64)w[4] == distance;
    if (!is_member) *at<u32>(w[6]) = 1;
    at<u32>(w[1])[number] = is_member ? position : 0;
}

INLINE i64 count_below(const Placed<u32>* items, i64 len, i64 key) {
    i64 low = 0;
    while (low < len) {
        i64 middle = (low + len) / 2;
        if (items[middle].key < key) low = middle + 1;
        else len = middle;
    }
    return low;
}

// The base, the result, the sorted positions, the result's three dims, the number of keys, the
// values, and then each level of their totals.
template <class T> INLINE void scatter(const i64* w) {
    const i64 number = thread_number(), inner = w[5], row = number / inner, outer = row / w[4];
    if (outer >= w[3]) return;
    const Placed<u32>* order = at<const Placed<u32>>(w[2]);
    i64 len = w[6], slice = row - outer * w[4];
    i64 low = count_below(order, len, slice), high = count_below(order, len, slice + 1);
    T total = at<const T>(w[0])[number];
    for (int level = 0; low < high; level++) {
        const T* line = at<const T>(w[7 + level]) + (outer * len * inner + (number - row * inner));
        while (low < high && (low % CHUNK || high % CHUNK)) {
            i64 place = low % CHUNK ? low++ : --high;
            total = Sum::of(total, line[(level ? place : order[place].place) * inner]);
        }
        low /= CHUNK, high /= CHUNK, len = (len + CHUNK - 1) / CHUNK;
    }
    at<T>(w[1])[number] = total;
}
