"""The example programs rewritten as loops, which is how Numba's users get speed from it."""

import math
from collections.abc import Callable

import numba
import numpy as np
from numba import prange


@numba.njit(error_model="numpy")
def normal_cdf(d):
    k = 1.0 / (1.0 + 0.2316419 * abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = math.exp(-0.5 * d * d) / math.sqrt(2 * math.pi) * series
    return 1.0 - tail if d > 0 else tail


def option_pricing(spot, strike, years, rate, volatility):
    calls, puts = np.empty_like(spot), np.empty_like(spot)
    for i in prange(len(spot)):
        spread = volatility * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
        discounted = strike[i] * math.exp(-rate * years[i])
        calls[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        puts[i] = calls[i] - spot[i] + discounted
    return calls, puts


def heat_stencil(u, alpha):
    new = np.empty_like(u)
    new[0], new[-1] = u[0], u[-1]
    for i in prange(1, u.shape[0] - 1):
        above, row, below, out = u[i - 1], u[i], u[i + 1], new[i]
        out[0], out[-1] = row[0], row[-1]
        for j in range(u.shape[1] - 2):
            out[j + 1] = row[j + 1] + alpha * (below[j + 1] + above[j + 1] + row[j + 2] + row[j] - 4 * row[j + 1])
    return new


def nbody(position, velocity, mass, dt):
    moved = np.empty_like(velocity)
    for i in prange(len(mass)):
        ax = ay = az = 0.0
        for j in range(len(mass)):
            x, y, z = position[j, 0] - position[i, 0], position[j, 1] - position[i, 1], position[j, 2] - position[i, 2]
            squared = x * x + y * y + z * z + 0.1**2
            pull = mass[j] / (squared * math.sqrt(squared))
            ax, ay, az = ax + x * pull, ay + y * pull, az + z * pull
        moved[i, 0], moved[i, 1] = velocity[i, 0] + dt * ax, velocity[i, 1] + dt * ay
        moved[i, 2] = velocity[i, 2] + dt * az
    return position + dt * moved, moved


def kmeans(points, centres):
    labels, inertia = np.empty(len(points), np.int64), 0.0
    for i in prange(len(points)):
        best = np.inf
        for k in range(len(centres)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[k, d]) ** 2
            if distance < best:
                best, labels[i] = distance, k
        inertia += best
    return labels, inertia


MEAN, STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


def image_preparation(image):
    side = min(image.shape[0], image.shape[1])
    top, left = (image.shape[0] - side) // 2, (image.shape[1] - side) // 2
    out = np.empty((3, side, side), np.float32)
    for i in prange(side):
        row = image[top + i, left:]
        for c in range(3):
            for j in range(side):
                out[c, i, j] = (np.float32(row[j, c]) / np.float32(255) - MEAN[c]) / STD[c]
    return out


def feature_scaling(table):
    rows, columns = table.shape
    total, count, squares = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    for i in range(rows):
        for j in range(columns):
            known = not math.isnan(table[i, j])
            total[j] += table[i, j] if known else 0.0
            count[j] += known
    mean = total / count
    for i in range(rows):
        for j in range(columns):
            squares[j] += 0.0 if math.isnan(table[i, j]) else (table[i, j] - mean[j]) ** 2
    scale, out = np.where(squares == 0, 1.0, np.sqrt(squares / rows)), np.empty_like(table)
    for i in prange(rows):
        for j in range(columns):
            out[i, j] = 0.0 if math.isnan(table[i, j]) else min(max((table[i, j] - mean[j]) / scale[j], -3.0), 3.0)
    return out


def game_of_life(board):
    rows, columns = board.shape
    out = np.empty_like(board)
    for i in prange(rows):
        above, row, below = board[(i + rows - 1) % rows], board[i], board[(i + 1) % rows]
        sums = np.empty(columns + 2, np.uint8)
        for j in range(columns):
            sums[j + 1] = above[j] + row[j] + below[j]
        sums[0], sums[-1] = sums[-2], sums[1]
        for j in range(columns):
            neighbours = np.uint8(sums[j] + sums[j + 1] + sums[j + 2] - row[j])
            out[i, j] = (neighbours == 3) | ((row[j] == 1) & (neighbours == 2))
    return out


def cross_entropy(logits, labels):
    gradient, loss = np.empty_like(logits), 0.0
    for i in prange(len(labels)):
        top, total = logits[i].max(), np.float32(0)
        for j in range(logits.shape[1]):
            gradient[i, j] = np.exp(logits[i, j] - top)
            total += gradient[i, j]
        loss += np.log(total) + top - logits[i, labels[i]]
        gradient[i, labels[i]] -= total
        for j in range(logits.shape[1]):
            gradient[i, j] /= total * np.float32(len(labels))
    return loss / len(labels), gradient


def gaussian_mixture(weights, means, deviations, x):
    shares, likelihood = np.empty((len(x), len(means))), 0.0
    base = np.log(weights / deviations) - 0.5 * math.log(2 * math.pi)
    for i in prange(len(x)):
        top, total = -np.inf, 0.0
        for k in range(len(means)):
            shares[i, k] = base[k] - 0.5 * ((x[i] - means[k]) / deviations[k]) ** 2
            top = max(top, shares[i, k])
        for k in range(len(means)):
            shares[i, k] = math.exp(shares[i, k] - top)
            total += shares[i, k]
        for k in range(len(means)):
            shares[i, k] /= total
        likelihood += top + math.log(total)
    return likelihood / len(x), shares


def adam(weights, gradient, mean, variance, step, rate):
    f32 = np.float32
    first, second = f32(1 - 0.9**step), f32(1 - 0.999**step)
    for i in prange(len(weights)):
        mean[i] = f32(0.9) * mean[i] + f32(0.1) * gradient[i]
        variance[i] = f32(0.999) * variance[i] + f32(0.001) * gradient[i] * gradient[i]
        weights[i] -= f32(rate) * (mean[i] / first) / (np.sqrt(variance[i] / second) + f32(1e-8))


def mesh_normals(vertices, faces):
    normals, area = np.empty((len(faces), 3)), 0.0
    for i in prange(len(faces)):
        a, b, c = vertices[faces[i, 0]], vertices[faces[i, 1]], vertices[faces[i, 2]]
        ux, uy, uz, vx, vy, vz = b[0] - a[0], b[1] - a[1], b[2] - a[2], c[0] - a[0], c[1] - a[1], c[2] - a[2]
        x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        length = math.sqrt(x * x + y * y + z * z)
        divisor = max(length, 1e-12)
        normals[i, 0], normals[i, 1], normals[i, 2] = x / divisor, y / divisor, z / divisor
        area += length
    return normals, area / 2


def track_length(latitude, longitude, hours):
    cosine, legs = np.cos(np.radians(latitude)), np.zeros(len(hours))
    for i in prange(1, len(hours)):
        north = math.sin(math.radians(latitude[i] - latitude[i - 1]) / 2)
        east = math.sin(math.radians(longitude[i] - longitude[i - 1]) / 2)
        legs[i] = 2 * 6371.0 * math.asin(math.sqrt(north**2 + cosine[i - 1] * cosine[i] * east**2))
    return np.cumsum(legs), legs[1:] / (hours[1:] - hours[:-1])


def build(name: str, threads: int) -> Callable[..., object]:
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    loops = numba.njit(globals()[name], parallel=threads > 1, error_model="numpy")
    if name == "gaussian_mixture":
        return lambda model, x: loops(model.weights, model.means, model.deviations, x)
    return loops
