// Two models in one program, sharing a workspace and the program's own threads: one shrinks bitmaps, and the other
// reads the digits in them.
#include <algorithm>
#include <condition_variable>
#include <fstream>
#include <iostream>
#include <mutex>
#include <thread>
#include <vector>

#include "digits.h"
#include "shrink.h"

// Any pool will do that can run task(context, i) for each i below count, and wait for them.
class Pool : public nncc_pool
{
  public:
    explicit Pool(int threads)
    {
        parallel_for = [](nncc_pool *self, Task task, void *context, int count) {
            static_cast<Pool *>(self)->run(task, context, count);
        };
        while (threads-- > 0)
            workers.emplace_back([this] { work(); });
    }

    ~Pool()
    {
        run(nullptr, nullptr, 0);
        for (std::thread &worker : workers)
            worker.join();
    }

    int tasks_run = 0;

  private:
    using Task = void (*)(void *, int);

    void run(Task new_task, void *new_context, int count)
    {
        std::unique_lock lock(mutex);
        task = new_task;
        context = new_context;
        stopping = !task;
        waiting = unfinished = count;
        changed.notify_all();
        changed.wait(lock, [this] { return unfinished == 0; });
        tasks_run += count;
    }

    void work()
    {
        std::unique_lock lock(mutex);
        while (changed.wait(lock, [this] { return waiting > 0 || stopping; }), !stopping) {
            int index = --waiting;
            lock.unlock();
            task(context, index);
            lock.lock();
            if (--unfinished == 0)
                changed.notify_all();
        }
    }

    std::vector<std::thread> workers;
    std::mutex mutex;
    std::condition_variable changed;
    Task task = nullptr;
    void *context = nullptr;
    int waiting = 0, unfinished = 0;
    bool stopping = false;
};

// A sample is a label and 64 pixels, each of which counts the ink in a 4x4 block of a bitmap.
static std::vector<int> read_samples(std::istream &file, std::vector<float> &bitmaps)
{
    std::vector<int> labels;
    for (int label; labels.size() < bitmaps.size() / 1024 && file >> label; labels.push_back(label))
        for (int block = 0, ink; block < 64 && file >> ink; block++)
            for (int dot = 0; dot < std::min(ink, 16); dot++)
                bitmaps[labels.size() * 1024 + (block / 8 * 4 + dot / 4) * 32 + block % 8 * 4 + dot % 4] = 1;
    return labels;
}

int main(int argc, char **argv)
{
    alignas(64) static unsigned char workspace[std::max(SHRINK_WORKSPACE_SIZE, DIGITS_WORKSPACE_SIZE)];
    std::vector<float> bitmaps(SHRINK_BITMAP_COUNT), images(DIGITS_IMAGE_COUNT), scores(DIGITS_PROBABILITIES_COUNT);
    std::ifstream file(argc == 2 ? argv[1] : "");
    std::vector<int> labels = read_samples(file, bitmaps);

    Pool pool(DIGITS_THREADS);
    if (labels.empty() || shrink_run_parallel(bitmaps.data(), images.data(), workspace, &pool) != NNCC_OK ||
        digits_run_parallel(images.data(), scores.data(), workspace, &pool) != NNCC_OK) {
        std::cerr << "usage: pipeline SAMPLES\n";
        return 1;
    }
    size_t right = 0;
    for (size_t i = 0; i < labels.size(); i++) {
        const float *row = &scores[10 * i];
        right += std::max_element(row, row + 10) - row == labels[i];
    }
    std::cout << right << " of " << labels.size() << " right, in " << pool.tasks_run << " tasks\n";
    return right != labels.size();
}
